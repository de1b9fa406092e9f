"""Invented outputs of whole runs, with every line that the tools print, and the forms in which people save them.

Each run lasts a minute on CPUs 6 and 7, and has its worst latency on CPU 7.
"""

import json


def status(thread, worst, samples=120_000, wide=5):
    figures = f"Min:{3000 if wide == 8 else 3:7} Act:{4:{wide}} Avg:{4:{wide}} Max:{worst:8}"
    return f"T:{thread:2} ({5120 + thread:5}) P:80 I:500 C:{samples:7} {figures}\n"


def quiet(worst):
    return "# /dev/cpu_dma_latency set to 0us\n" + status(0, 9) + status(1, worst)


def frames(worst):
    return "\x1b[4A".join(
        f"policy: fifo: loadavg: 0.10 0.20 0.30 1/99 5121\n\n{status(0, 9, samples)}{status(1, so_far, samples)}"
        for samples, so_far in ((40_000, 8), (80_000, 9), (120_000, worst))
    )


def histogram(worst):
    return (
        "# Histogram\n000003 119999\t119999\n000009 000001\t000000\n# Total: 000120000 000119999\n"
        f"# Min Latencies: 00003 00003\n# Avg Latencies: 00003 00003\n# Max Latencies: 00009 {worst:05}\n"
        "# Histogram Overflows: 00000 00001\n# Histogram Overflow at cycle number:\n# Thread 0:\n# Thread 1: 00077\n\n"
    )


def in_json(command, threads, **more):
    document = {
        "file_version": 1,
        "cmdline:": command,
        "rt_test_version:": "2.40",
        "start_time": "Mon, 04 Jan 2027 10:00:00 +0100",
        "end_time": "Mon, 04 Jan 2027 10:01:00 +0100",
        "return_code": 0,
        "num_threads": len(threads),
        **more,
        "thread": dict(enumerate(threads)),
    }
    return json.dumps(document, indent=2) + "\n"


def cyclictest_json(worst, thread=None, **more):
    threads = [
        {"histogram": {"3": 119_999}, "cycles": 120_000, "min": 3, "max": one, "avg": 3.1, "cpu": cpu, **(thread or {})}
        for cpu, one in ((6, 9), (7, worst))
    ]
    return in_json("cyclictest -q -a 6-7 -t 2 -i 500 -h 9 -D 1m --json=oslat.json", threads, **more)


def oslat_json(worst, buckets=("2", "3")):
    threads = [
        {"cpu": cpu, "min": 1, "avg": 2.0, "max": one, "duration": 59.97, "histogram": dict(zip(buckets, (900, 100)))}
        for cpu, one in ((6, 9), (7, worst))
    ]
    return in_json("oslat -c 6-7 -D 60", threads)


def oslat(worst, buckets=("002", "003"), seconds="59.970"):
    rows = [
        ("Core", "6 7"),
        ("Counter Freq", "2096 2096 (MHz)"),
        (f"{buckets[0]} (us)", "900 900"),
        (f"{buckets[1]} (us)", "100 100 (including overflows)"),
        ("Minimum", "1 1 (us)"),
        ("Average", "2.001 2.001 (us)"),
        ("Maximum", f"3 {worst} (us)"),
        ("Max-Min", f"2 {worst - 1} (us)"),
        ("Duration", f"{seconds} {seconds} (sec)"),
    ]
    head = "oslat V 2.60\nTotal runtime: \t\t60 seconds\nCPU list: \t\t6-7\n\nTest starts...\nTest completed.\n\n"
    return head + "".join(f"{name:>12}:\t {values}\n" for name, values in rows) + "\n"


def hwlatdetect(worst, threshold=10, cpus="6-7", seconds=60):
    return (
        f"hwlatdetect:  test duration {seconds} seconds\n   detector: tracer\n   parameters:\n"
        f"        CPU list:          {cpus}\n        Latency threshold: {threshold}us\n"
        "        Sample window:     1000000us\n\nStarting test\ntest finished\n"
        f"Max Latency: {f'{worst}us' if worst else 'Below threshold'}\nSamples recorded: {int(bool(worst))}\n"
    ) + (f"ts: 1798000000.017274507, inner:6, outer:{worst}, cpu:7\n" if worst else "")


def timerlat_histogram(worst):
    rows = {"2": [60_000] * 4, "over:": [0] * 4, "count:": [60_001] * 4, "min:": [2] * 4, "avg:": [2] * 4}
    return (
        "# RTLA timerlat histogram\n# Time unit is microseconds (us)\n# Duration:   0 00:01:00\n"
        "Index   IRQ-006   Thr-006   IRQ-007   Thr-007\n"
    ) + "".join(
        f"{name:<6}" + "".join(f"{value:9} " for value in values) + "\n"
        for name, values in {**rows, "max:": [3, 9, 3, worst]}.items()
    )


def timerlat_top(worst):
    names = "      cur       min       avg       max"
    return "".join(
        "\x1bc\x1b[2;37;40m                 Timer Latency                 \x1b[0;0;0m\n"
        f"  0 {clock}   |          IRQ Timer Latency (us)        |         Thread Timer Latency (us)\n"
        f"CPU COUNT      |{names} |{names}\n"
        + "".join(
            f"{cpu:3} #{samples:<9} |{1:9} {1:9} {1:9} {3:9} |{2:9} {2:9} {2:9} {one:9}\n"
            for cpu, one in ((6, 9), (7, so_far))
        )
        for clock, samples, so_far in (("00:00:30", 30_000, 8), ("00:01:00", 60_000, worst))
    )


RUNS = [quiet, frames, histogram, cyclictest_json, oslat_json, oslat, hwlatdetect, timerlat_histogram, timerlat_top]
# Each gives the prefix of the line with a number.
PREFIXES = {
    "tag": lambda _number: "[guest2] ",
    "journal": lambda number: f"{'Jan 31' if number < 4 else 'Feb  1'} 23:59:{number % 60:02} node1 oslat[812]: ",
    "iso": lambda number: f"2027-01-04T10:00:{number % 60:02}.{number:06}+01:00 node1 sh[9]: ",
    "serial": lambda number: f"[{9990 + 3.7 * number:12.6f}] ",
    "numbered": lambda number: f"{number + 1:6}\t",
    "compose": lambda _number: "rt-1  | ",
    "quoted": lambda _number: "> ",
}


def prefixed(text, prefix):
    return "".join(prefix(number) + line for number, line in enumerate(text.splitlines(keepends=True)))


FORMS = {
    **{name: lambda text, prefix=prefix: prefixed(text, prefix) for name, prefix in PREFIXES.items()},
    "stripped": str.strip,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "serial line ends": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "tabs as spaces": str.expandtabs,
    "indented": lambda text: prefixed(text, lambda _number: "    "),
    "coloured": lambda text: "\x1b]0;root@node1\x07\x1b[?2004l" + text.replace("\n", "\x1b[0m\n\x1b[1;32m"),
    "prompt": lambda text: f"root@node1:~# cat result\n{text}root@node1:~# ",
    "notes": lambda text: f"night run; oslat, hwlatdetect and timerlat follow {{tomorrow}}\n```\n{text}```\n(ns) Jo\n",
}
