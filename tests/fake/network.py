"""Interfaces for a fake machine, and stand-ins for tc, nft and ethtool. The network scenario runs the real ones."""

import re
import shutil

FEATURES = {"gro": "generic-receive-offload", "ntuple": "ntuple-filters"}


def add_interface(machine, name, queues=1, mac="02:00:00:00:00:07"):
    folder = f"sys/class/net/{name}"
    shutil.rmtree(machine.root / folder, ignore_errors=True)
    for file, value in {"address": mac, "mtu": 1500, "flags": "0x1003", "device/irq": 0}.items():
        machine[f"{folder}/{file}"] = value
    _make_queues(machine, name, queues)
    device = {"qdiscs": [], "combined": queues, "gro": "on", "ntuple": "off", "rx-usecs": 3, "eee": "on", "filters": {}}
    machine.update(**{name: device})
    for command in ("tc", "nft", "ethtool"):
        machine.add_command(command)


def _make_queues(machine, name, count):
    for queue in range(count):
        machine[f"sys/class/net/{name}/queues/rx-{queue}/rps_cpus"] = "00"
        machine[f"sys/class/net/{name}/queues/tx-{queue}/xps_cpus"] = "00"


def tc(machine, arguments):
    _qdisc, verb, _dev, name, *words = arguments
    device = machine.state[name]
    if verb == "show":
        return "".join(f"qdisc {line}\n" for line in device["qdiscs"] or ["mq 0: root"])
    if verb == "add":
        at = words.index("handle")
        device["qdiscs"].append(" ".join([words[at + 2], words[at + 1], *words[:at], *words[at + 3 :]]))
    machine.update(**{name: {**device, "qdiscs": device["qdiscs"] if verb == "add" else []}})
    return ""


def nft(machine, arguments):
    """The state has the rules of the inet table as "rules", and those of the other as "bridge rules"."""
    keys = {"inet": "rules", "bridge": "bridge rules"}
    if arguments[0] == "list":
        rules = machine.state.get(keys[arguments[2]])
        return "" if rules is None else "table {\n" + "".join(f"\t\t{rule}\n" for rule in rules)
    for family in re.findall(r"delete table (\w+)", arguments[0]):
        rules = re.findall(rf"add rule {family} quietcore (.*)", arguments[0])
        machine.update(**{keys[family]: rules if f"add chain {family}" in arguments[0] else None})
    return ""


def _spread(device):
    weights = device.get("weights") or [1] * int(device["combined"])
    used = [queue for queue, weight in enumerate(weights) if weight]
    entries = " ".join(str(used[index % len(used)]) for index in range(24))
    return (
        f"RX flow hash indirection table with {device['combined']} RX ring(s):\n    0: {entries}\nRSS hash key:\n01:02"
    )


def ethtool(machine, arguments):
    switch, name, *words = arguments
    device = machine.state[name]
    shown = {
        "--show-channels": "Pre-set maximums:\nCombined:\t8\nCurrent hardware settings:\nRX:\t\tn/a\n"
        f"Combined:\t{device['combined']}",
        "--show-coalesce": f"Adaptive RX: off  TX: n/a\nrx-usecs: {device['rx-usecs']}\nrx-usecs-irq: 0",
        "--show-features": "Features:" + "".join(f"\n{long}: {device[short]}" for short, long in FEATURES.items()),
        "--show-eee": f"\tEEE status: {'enabled - active' if device['eee'] == 'on' else 'disabled'}",
        "--show-rxfh-indir": _spread(device),
        "--show-ntuple": "".join(
            f"Filter: {port}\n\tRule Type: UDP over IPv4\n\tDest port: {port} mask: 0x0\n\tAction: Direct to "
            f"queue {queue}\n"
            for port, queue in device["filters"].items()
        ),
    }
    if switch in shown:
        return shown[switch]
    if switch == "--set-rxfh-indir":
        device["weights"] = list(map(int, words[1:]))
    elif words[0] == "delete":
        del device["filters"][words[1]]
    elif words[0] == "flow-type":
        device["filters"][words[3]] = words[5]
    else:
        device[words[0]] = words[1]
    _make_queues(machine, name, int(device["combined"]))
    machine.update(**{name: device})
    return ""
