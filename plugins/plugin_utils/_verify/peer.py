"""What a measurement needs of a second host: an echo for the round trip, and the other end of competing traffic."""

from __future__ import annotations

import ipaddress
from typing import Any

from ...module_utils._measure.tools import round_trip
from ...module_utils._measure.tools.custom import fill_placeholders
from ...module_utils._measure.tools.result import ToolRun
from .._options import SPECS, Options, refuse, validate, within
from .._plan.input.commands import pattern_with_group, words_with_placeholders
from .._plan.input.sizes import bit_rate
from .._plan.model import Inputs

VARIABLE = "rt_verify_round_trip"
TRAFFIC = ("transmit", "receive")


def trip_options(options: Options) -> Options:
    """Return the options in rt_verify_round_trip, or their defaults if it is not set."""
    return options[VARIABLE] or validate(SPECS[VARIABLE]["options"], {})


def peer_address(options: Options, ansible_host: object) -> str:
    """Return the peer's IPv4 address: rt_verify_peer_address, or else its ansible_host."""
    given = options["rt_verify_peer_address"] or ansible_host
    try:
        return str(ipaddress.IPv4Address(str(given)))
    except ValueError as error:
        raise refuse("rt_verify_peer_address", given, "give the peer's IPv4 address on the link to measure.") from error


def _peer_port(options: Options, offset: int = 0) -> int:
    return int(within("rt_verify_peer_port", options["rt_verify_peer_port"], low=1, high=65533) + offset)


def _custom_arguments(options: Options, key: str, address: str, seconds: int) -> list[str]:
    """Return the client's or the server's arguments for the user's round-trip program, with placeholders filled."""
    trip = trip_options(options)
    values = {
        "address": address,
        "port": _peer_port(options),
        "seconds": seconds,
        **{name: trip[name] for name in ("size", "interval_us", "tos")},
    }
    words = words_with_placeholders(f"{VARIABLE}.custom.{key}", trip["custom"][key], values)
    return fill_placeholders(words, values)


def as_round_trip(inputs: Inputs, run: ToolRun, address: str) -> ToolRun:
    """Return a run with the options of a round trip to the peer. It is pinned to an isolated CPU if there is one."""
    trip = trip_options(inputs.options)
    own = None
    cpus = run["cpus"][:1] if inputs.cpus.isolated or inputs.options["rt_verify_cpus"] is not None else run["cpus"]
    if trip["cpu"] is not None:
        cpus = inputs.cpus.read(f"{VARIABLE}.cpu", trip["cpu"])
    if trip["custom"]:
        own = {
            key: pattern_with_group(f"{VARIABLE}.custom.{key}", trip["custom"][key])
            for key in ("pattern", "lost_pattern")
        }
        own["unit"] = trip["custom"]["unit"]
    interval = within(f"{VARIABLE}.interval_us", trip["interval_us"], low=20, high=100_000)
    return {
        **run,
        "cpus": cpus,
        "priority": within(f"{VARIABLE}.priority", trip["priority"], low=0, high=98),
        "interval_us": interval,
        "stop_us": None,
        "arguments": _custom_arguments(inputs.options, "client_arguments", address=address, seconds=run["seconds"])
        if own
        else [],
        "trip": {
            "address": address,
            "port": _peer_port(inputs.options),
            "protocol": trip["protocol"],
            "size": within(f"{VARIABLE}.size", trip["size"], low=14, high=65506),
            "tos": within(f"{VARIABLE}.tos", trip["tos"], low=0, high=255),
            "deadline_us": within(f"{VARIABLE}.deadline_us", trip["deadline_us"] or interval, low=1, high=10**9),
            "own": own,
        },
    }


def traffic_load(options: Options, name: str, address: str) -> dict[str, Any]:
    """Return the iperf3 client for "transmit" or "receive". Each has its own server, which is thus never busy."""
    rate = bit_rate("rt_verify_traffic_rate", options["rt_verify_traffic_rate"])
    port = _peer_port(options, 1 + TRAFFIC.index(name))
    command = (
        f"iperf3 --client {address} --port {port} --udp --bitrate {rate} --time 0 --interval 0 --connect-timeout 3000"
    )
    # By then, a client that cannot connect has ended.
    return {"command": command.split() + (["--reverse"] if name == "receive" else []), "settle_seconds": 4}


def servers(options: Options, scenarios: list[str], address: str, seconds: int) -> dict[str, Any]:
    """Return the servers that the peer must run, by name: iperf3 for traffic, and an echo for the round trip."""
    loads: dict[str, Any] = {
        f"iperf3 server for {name}": {
            "command": f"iperf3 --server --bind {address} --port {_peer_port(options, 1 + index)}".split(),
            "cpus": [],
        }
        for index, name in enumerate(TRAFFIC)
        if name in scenarios
    }
    if round_trip.NAME in options["rt_verify_tools"]:
        trip = trip_options(options)
        if trip["custom"]:
            command = [
                f"{{folder}}/bin/{round_trip.NAME}",
                *_custom_arguments(options, "server_arguments", address=address, seconds=seconds),
            ]
        else:
            command = (
                f"sockperf server --ip {address} --port {_peer_port(options)} --tos {trip['tos']} --no-rdtsc".split()
            )
            command += ["--tcp"] if trip["protocol"] == "tcp" else []
        cpus = [] if trip["peer_cpu"] is None else [within(f"{VARIABLE}.peer_cpu", trip["peer_cpu"], low=0, high=8191)]
        loads["echo server"] = {"command": command, "cpus": cpus, "priority": trip["priority"]}
    return loads
