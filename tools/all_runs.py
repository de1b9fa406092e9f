"""`make test-all`: every test, VM scenario and benchmark, one after another. It goes on where it was stopped."""

import json
import re
import subprocess
import sys
import time

from lab.places import PROJECT, RUN, say

_ALSO_ON_DEBIAN_13 = ("vm", "kubernetes")


def every_run():
    """Return the arguments of `make` for each run. A new scenario or benchmark is found by itself."""
    scenarios = sorted(path.parent.name for path in PROJECT.glob("molecule/*/molecule.yml"))
    return [
        *("test", "test-sequences", "test-matrix"),
        *(f"test-vm SCENARIO={name}" for name in scenarios if name != "default"),
        *(f"test-vm SCENARIO={name} DEBIAN=13" for name in _ALSO_ON_DEBIAN_13),
        "demo",
        *re.findall(r"(?m)^(bench[\w-]*):", (PROJECT / "Makefile").read_text()),
    ]


def _remark(output):
    """Return the goals that a benchmark has missed, or else the counts from pytest's last lines."""
    if missed := re.findall(r'"missed": (\[[^]]+\])', output):
        return f"missed: {', '.join(json.loads(missed[-1]))}"
    plain = re.sub(r"\x1b\[[\d;]*m", "", output)
    return "; ".join(re.findall(r"((?:\d+ \w+, )*\d+ (?:passed|failed|skipped|errors?|warnings?)) in \d", plain))


def _make(run, project, log):
    """Run make with its output in a log, and return the result."""
    started = time.monotonic()
    with open(log, "w") as file:
        process = subprocess.Popen(["make", *run.split()], cwd=project, stdout=file, stderr=file)
    try:
        process.wait()
    finally:
        # A Ctrl-C reaches make too, whose target then needs time to remove its VMs.
        process.wait()
    minutes = round((time.monotonic() - started) / 60)
    return {"passed": process.returncode == 0, "minutes": minutes, "remark": _remark(log.read_text(errors="replace"))}


def table(runs, attempts):
    """Return a Markdown table with each run's last attempt, and how many attempts had failed before it."""
    lines = ["| make | Result | Minutes | Remark |", "|---|---|---|---|"]
    for run in runs:
        if tried := attempts.get(run):
            result = "passed" if tried[-1]["passed"] else "FAILED"
            result += f", at attempt {len(tried)}" if tried[1:] else ""
            lines.append(f"| `{run}` | {result} | {tried[-1]['minutes']} | {tried[-1]['remark']} |")
        else:
            lines.append(f"| `{run}` | not run | | |")
    return "\n".join(lines)


def _commit_of(project):
    """Return the commit that is checked out, or end the program if the files differ from it."""
    if subprocess.check_output(["git", "status", "--porcelain"], cwd=project):
        sys.exit("Results belong to a commit, and this clone has changes. Commit or stash them, and run this again.")
    return subprocess.check_output(["git", "rev-parse", "--short=12", "HEAD"], cwd=project, text=True).strip()


def run_all(runs, project, results):
    """Do each run that has not yet passed on this commit, print the table, and return whether all have passed."""
    folder = results / (commit := _commit_of(project))
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "results.json"
    attempts = json.loads(record.read_text()) if record.exists() else {}

    def unfinished():
        return [run for run in runs if not any(one["passed"] for one in attempts.get(run, ()))]

    try:
        # Runs that have failed come last, so that one of them cannot keep the others from their first attempt.
        for run in sorted(unfinished(), key=lambda run: run in attempts):
            log = folder / f"{re.sub(r'[ =]', '-', run)}.{len(attempts.get(run, ())) + 1}.log"
            say(f"make {run} (log: {log})")
            result = _make(run, project, log)
            if _commit_of(project) != commit:
                sys.exit(f"The clone has left the commit {commit} during `make {run}`, so that run does not count.")
            attempts.setdefault(run, []).append(result)
            record.with_suffix(".new").write_text(json.dumps(attempts, indent=1))
            record.with_suffix(".new").replace(record)
    except KeyboardInterrupt:
        say("stopped. Run `make test-all` again to go on")
    finally:
        print(f"Commit {commit}\n\n{table(runs, attempts)}")
    return not unfinished()


if __name__ == "__main__":
    sys.exit(not run_all(every_run(), PROJECT, RUN / "test-all"))
