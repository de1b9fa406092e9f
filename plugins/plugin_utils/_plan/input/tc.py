"""The parameters of cbs, etf and taprio, in tc's own words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..._options import refuse

_NUMBER = r"\d{1,19}"
_CLOCK = r"clock_(?:tai|realtime|boottime|monotonic)"
_GRAMMAR = {
    "cbs": {
        "idleslope": _NUMBER,
        "sendslope": f"-{_NUMBER}",
        "hicredit": _NUMBER,
        "locredit": f"-?{_NUMBER}",
        "offload": "[01]",
    },
    "etf": {"delta": _NUMBER, "clockid": "clock_tai", "offload": "", "deadline_mode": "", "skip_sock_check": ""},
    "taprio": {
        "base-time": _NUMBER,
        "sched-entry": rf"[shr] (?:0x)?[0-9a-f]{{1,8}} {_NUMBER}",
        "cycle-time": _NUMBER,
        "cycle-time-extension": _NUMBER,
        "txtime-delay": _NUMBER,
        "flags": "(?:0x)?[012]",
        "clockid": _CLOCK,
    },
}
_REQUIRED = {"cbs": ("idleslope", "sendslope", "hicredit", "locredit"), "etf": ("delta",), "taprio": ("sched-entry",)}
Parameters = list[tuple[str, str]]


def _phrases(kind: str, value: object) -> Iterator[str]:
    """Yield a qdisc's parameters as pieces of tc's command line, from a string, a list or a map."""
    if not isinstance(value, Mapping):
        yield from map(str, value if isinstance(value, list) else [value])
        return
    for key, given in value.items():
        for one in given if isinstance(given, list) else [given]:
            if not isinstance(one, bool):
                yield f"{key} {one}"
            elif one:
                yield f"{key} 1" if kind == "cbs" else str(key)


def read_parameters(kind: str, variable: str, value: object) -> Parameters:
    """Parse and check the user's parameters for a cbs, etf or taprio qdisc, and return them as pairs."""
    grammar = _GRAMMAR[kind]
    text = " ".join(" ".join(_phrases(kind, value)).lower().split())
    parameters = []
    while text:
        word, _space, text = text.partition(" ")
        key = next((key for key in grammar if key.replace("_", "-") == word.replace("_", "-")), None)
        if key is None:
            raise refuse(variable, word, f"{kind} has no such parameter here. Choose from {', '.join(grammar)}.")
        if not (match := re.match(rf"({grammar[key]})(?: |$)" if grammar[key] else "()", text)):
            raise refuse(variable, f"{key} {text}", f"{key} cannot take this value. See tc-{kind}(8).")
        parameters.append((key, match[1].upper().replace("0X", "0x")))
        text = text[match.end() :]
    given = dict(parameters)
    if absent := [key for key in _REQUIRED[kind] if key not in given]:
        raise refuse(variable, value, f"it lacks {absent[0]}. See tc-{kind}(8).")
    # With full offload, taprio runs by the NIC's clock.
    needs_clock = kind != "cbs" and "clockid" not in given and not given.get("flags", "").endswith("2")
    return parameters + ([("clockid", "CLOCK_TAI")] if needs_clock else [])


def is_offloaded(parameters: Parameters) -> bool:
    """Return whether a qdisc's parameters hand its work to the NIC."""
    return any(
        (key == "offload" and value != "0") or (key == "flags" and value.endswith("2")) for key, value in parameters
    )


def words_of(parameters: Parameters) -> list[str]:
    """Flatten a qdisc's parameters into the words of a tc command."""
    return [word for key, value in parameters for word in (key, *value.split())]


def renumber_gates(variable: str, parameters: Parameters, names: list[str], numbers: list[int]) -> Parameters:
    """Check a taprio gate schedule, and return its parameters with the masks in the kernel's order of classes.

    Bit n of a gate mask is the nth class as listed. `numbers` has the one that the kernel knows it by.
    """
    entries = [value.split() for key, value in parameters if key == "sched-entry"]
    masks = [int(entry[1], 16) for entry in entries]
    total = sum(int(entry[2]) for entry in entries)
    for entry, mask in zip(entries, masks):
        if mask >> len(names) or not 0 < int(entry[2]) < 2**32:
            problem = f"give a mask of {len(names)} bits ({', '.join(names)}), and from 1 ns to 4 s."
            raise refuse(variable, f"sched-entry {' '.join(entry)}", f"this is no valid gate: {problem}")
    for bit, name in enumerate(names):
        if not any(mask >> bit & 1 for mask in masks):
            raise refuse(variable, words_of(parameters), f"the gate of {name} never opens. Set bit {bit} in a mask.")
    if int(cycle := dict(parameters).get("cycle-time", str(total))) < total:
        raise refuse(variable, f"cycle-time {cycle}", f"the gates take {total} ns, so the last would be cut off.")
    moved = (sum(1 << number for bit, number in enumerate(numbers) if mask >> bit & 1) for mask in masks)
    gates = [("sched-entry", f"{entry[0]} {mask:02x} {entry[2]}") for entry, mask in zip(entries, moved)]
    return [*((key, value) for key, value in parameters if key != "sched-entry"), *gates]
