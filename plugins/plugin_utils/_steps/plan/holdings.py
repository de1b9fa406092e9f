"""Which hypervisor holds which guest, so that an entry that has moved does not make a second copy.

Each hypervisor's domains are noted for this run, and in its folder of reports for runs that do not reach it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress

from ....module_utils._engine.messages import Description
from ....module_utils._errors import WRONG_SHAPE, RtError
from ....module_utils._settings.model import domain_name
from ....module_utils._settings.values import summarise
from ..._options import Options
from ..._plan.resolve.guest import managed_entries
from ..._report.files import host_folder, now
from ..session import inventory
from ..session.scratch import Holdings
from ..session.session import Session

REPORT = "domains.json"


def note(session: Session, seen: Description) -> None:
    """Record which libvirt domains this hypervisor has now, for this run and in domains.json."""
    facts = seen["virtualisation"]
    if session.options["rt_sysroot"] or not session.wanted_description()["domains"]:
        return
    planned = {domain_name(one["target"]) for one in facts["planned"]}
    managed = [entry for entry in session.options["rt_domains"] if entry["state"] == "managed"]
    holdings = Holdings(
        domains=sorted(facts["domains"]),
        tuned=sorted(planned.intersection(facts["domains"])),
        listed={entry["name"]: entry["host"] or entry["name"] for entry in managed},
        time=now(),
    )
    # A libvirt that is down shows no domains, and still has them.
    if session.outcome["host"]["has_libvirt"] or not _holdings_in_reports(session, session.host):
        session.scratch.holdings[session.host] = holdings
        session.write_report(REPORT, holdings)


def _holdings_in_reports(session: Session, host: str) -> Holdings | None:
    """Return the domains that an earlier run found on a host, from domains.json or an older release's plan.json."""
    folder = host_folder(session.report_dir, host)
    with suppress(OSError, *WRONG_SHAPE):
        report = json.loads((folder / REPORT).read_bytes())
        return Holdings(
            domains=list(report["domains"]),
            tuned=list(report["tuned"]),
            listed=dict(report["listed"]),
            time=report["time"],
        )
    with suppress(OSError, *WRONG_SHAPE):
        report = json.loads((folder / "plan.json").read_bytes())
        rows = (row for row in report["settings"] if row["concern"] == "domain")
        if names := [domain_name(row["target"]) for row in rows if row["stored"] not in (None, "absent")]:
            return Holdings(domains=names, tuned=names, listed={name: name for name in names}, time=report["time"])
    return None


def _other_hypervisors(session: Session) -> list[str]:
    """Return the inventory's other hypervisors. In a user's own play without that group, the play's other hosts."""
    hosts = session.hosts_in("rt_hypervisors")
    if not hosts and not session.playbook:
        hosts = session.variables.get("ansible_play_hosts_all", ())
    return [host for host in hosts if host != session.host]


def _domains_to_create(session: Session, seen: Description) -> list[str]:
    """Return the names in rt_domains that have XML or an image, and that do not exist on this host yet."""
    entries = managed_entries(session.options)
    existing = seen["virtualisation"]["domains"]
    return [name for name, entry in entries.items() if (entry["xml"] or entry["image"]) and name not in existing]


def should_wait(session: Session, seen: Description) -> bool:
    """Return whether the check for a second copy of a guest must wait until this task has read another hypervisor."""
    entries = managed_entries(session.options)
    batch = set(session.variables["ansible_play_batch"] if entries else ())
    unread = [host for host in _other_hypervisors(session) if host in batch and not session.scratch.holdings[host]]
    if unread and _domains_to_create(session, seen):
        return True
    reports = filter(None, (_holdings_in_reports(session, host) for host in unread))
    return any(
        _is_a_guest_host(session, entries[name]) and not _lists_another_guest(session, one["listed"], entries[name])
        for one in reports
        for name in entries.keys() & one["tuned"]
    )


def _is_a_guest_host(session: Session, entry: Options) -> bool:
    """Return whether the guest of an entry of rt_domains is one of the inventory's guests."""
    return (entry["host"] or entry["name"]) in session.hosts_in("rt_guests")


def _lists_another_guest(session: Session, listed: Mapping[str, str], entry: Options) -> bool:
    """Return whether a hypervisor's list has a different guest under an entry's name, as where a group shares one."""
    guest = listed.get(entry["name"])
    return guest is not None and (guest != (entry["host"] or entry["name"]) or not _is_a_guest_host(session, entry))


def _is_another_guest(session: Session, host: str, holdings: Holdings, entry: Options, *, is_new: bool) -> bool:
    """Return whether another hypervisor's domain with this entry's name is a different guest, and not a copy."""
    listed = holdings["listed"]
    # Its report will do unless we are to create the guest. Rendering every host's list for every host is slow.
    if not is_new and _lists_another_guest(session, listed, entry):
        return True
    # A role's parameters and a play's variables cannot be read for another host.
    is_in_inventory = session.playbook or session.variable_of(session.host, "rt_domains") is not None
    if is_in_inventory and not session.scratch.holdings[host]:
        listed = inventory.listed_guests(session, host)
    return _lists_another_guest(session, listed, entry)


def check(session: Session, seen: Description) -> list[str]:
    """Refuse a guest that another hypervisor holds. Return warnings about what could not be told."""
    entries = managed_entries(session.options)
    if not entries or session.options["rt_sysroot"]:
        return []
    new = _domains_to_create(session, seen)
    warnings, unknown = [], []
    for host in _other_hypervisors(session):
        fresh = session.scratch.holdings[host]
        if not (holdings := fresh or _holdings_in_reports(session, host)):
            unknown.append(host)
            continue
        for name in entries.keys() & holdings["domains"]:
            if name not in new and name not in holdings["tuned"]:
                continue
            if _is_another_guest(session, host, holdings, entries[name], is_new=name in new):
                continue
            held = f"{host} holds a domain {name}" if fresh else f"{host} held a domain {name} at {holdings['time']}"
            if name not in new and not _is_a_guest_host(session, entries[name]):
                warnings.append(f"rt_domains[{name}]: {held} too. If it is the same guest, remove one of the two")
                continue
            raise RtError(
                f"rt_domains[{name}]: {held}, so this one {'would be' if name in new else 'is'} a second copy. "
                "We move no guest: shut it down, copy its disks and definition, and undefine it there, as docs/nfv.md "
                f"says under 'Moving a guest'. {'' if fresh else f'If it is gone, run audit on {host} first. '}"
                "If it is a different guest, give this one another name."
            )
    for name in new:
        inventory.require_one_hypervisor(session, entries[name])
    if new and unknown:
        warnings.append(
            f"it is not known whether {summarise(unknown)} holds {summarise(new)}, since no run has read it"
        )
    return warnings
