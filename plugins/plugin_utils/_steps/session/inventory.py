"""What one host's plan needs from the controller's files and from other hosts' variables."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....module_utils._domain.document import Document
from ....module_utils._domain.summary import Summary, summarise_domain
from ....module_utils._engine.core.rows import Row
from ....module_utils._errors import RtError
from ....module_utils._settings.model import PENDING
from ..._options import SPECS, Options, refuse, validate
from ..._plan.input.cpu_lists import is_word
from ..._plan.model import Inputs
from ..._plan.resolve import chain
from ..._plan.resolve.guest import keeps_kvmclock, label, managed_entries
from ..._report.outcome import Outcome, unfinished_work, waiting_for
from .scratch import ALL_HOSTS, DomainEntries
from .session import Session

_SIZE_LIMIT = 2**20
_SEED_FILES = {"user_data": "user-data", "network_config": "network-config"}


def xml_path(session: Session, entry: Options) -> str:
    """Return the `xml` of an entry of rt_domains: inline XML as it is, and a file's name as an absolute path."""
    return str(entry["xml"]) if entry["xml"].startswith("<") else os.path.abspath(session.find_file(entry["xml"]))


def xml_of(session: Session, entry: Options) -> str:
    """Return the XML text of an entry of rt_domains, which is inline or in a file on the controller."""
    if entry["xml"].startswith("<"):
        return str(entry["xml"])
    path = Path(xml_path(session, entry))
    if not path.is_file() or path.stat().st_size > _SIZE_LIMIT:
        problem = "give the XML itself, or a file on the controller of at most 1 MiB."
        raise refuse(label(entry["name"], "xml"), entry["xml"], problem)
    return path.read_text(encoding="utf-8-sig", errors="replace")


def xml_summaries(session: Session, options: Options) -> dict[str, Summary]:
    """Parse the XML of each entry of rt_domains that gives one, and return the summaries by domain name."""
    summaries = {}
    for name, entry in managed_entries(options).items():
        if entry["xml"]:
            text = xml_of(session, entry)
            try:
                document = Document(text)
                summaries[name] = summarise_domain(document)
            except RtError as error:
                raise RtError(f"{label(name, 'xml')}: {error} Fix it.") from error
            if document.text("name") != name:
                raise RtError(f"{label(name, 'xml')} defines {document.text('name')!r}. Give both the same name.")
    return summaries


def source_texts(session: Session) -> dict[str, str]:
    """Return the XML or cloud-init texts that create each guest. They can hold passwords, so no plan has them."""
    texts = {}
    for name, entry in managed_entries(session.options).items():
        seed = {_SEED_FILES[key]: text for key, text in seed_texts(entry).items()}
        texts[f"domain {name}"] = json.dumps({"xml": xml_of(session, entry)} if entry["xml"] else seed)
    return texts


def seed_texts(entry: Options) -> dict[str, str]:
    """Return the text of each of cloud-init's files that an entry gives, by the entry's key."""
    return {key: _cloud_init(entry[key], key) for key in _SEED_FILES if entry[key]}


def _cloud_init(value: object, key: str) -> str:
    """Return the text of a cloud-init file: a string as it is, and other data as JSON."""
    if isinstance(value, str):
        return value
    return f"{'#cloud-config' if key == 'user_data' else ''}\n{json.dumps(value, default=str)}\n"


def domain_entry_of(session: Session) -> chain.DomainEntry | None:
    """Return this guest's entry in its hypervisor's rt_domains, or None. Refuse a guest that two of them list."""
    if not session.hosts_in("rt_hypervisors"):
        return None
    entries = _all_entries(session)
    found = entries["of_guest"].get(session.host, [])
    # It may be a guest of the hypervisor whose list cannot be read.
    if not found and entries["errors"]:
        raise RtError(entries["errors"][0])
    if len(found) > 1:
        places = " and ".join(domain["hypervisor"] for domain in found)
        raise RtError(
            f"rt_domains: {places} each have a domain for this host. Give each entry its own inventory name with host."
        )
    return found[0] if found else None


def listed_guests(session: Session, hypervisor: str) -> dict[str, str]:
    """Return the managed domains in another hypervisor's rt_domains, each with its guest's name in the inventory."""
    return {domain["domain"]: guest for guest, domain in _entries_of(session, hypervisor)}


def require_one_hypervisor(session: Session, entry: Options) -> None:
    """Refuse to create a guest of the inventory that another hypervisor lists too."""
    guest = entry["host"] or entry["name"]
    if guest in session.hosts_in("rt_guests") and session.hosts_in("rt_hypervisors"):
        for other in _all_entries(session)["of_guest"].get(guest, []):
            if other["hypervisor"] != session.host:
                raise RtError(
                    f"rt_domains[{entry['name']}]: {other['hypervisor']} also has an entry for the guest {guest}. "
                    "Keep one of the two, or give each its own inventory name with host."
                )


def guests_of(session: Session) -> list[str]:
    """Return the inventory names of the guests in this hypervisor's rt_domains."""
    known = session.hosts_in("rt_guests")
    hosts = (entry["host"] or name for name, entry in managed_entries(session.options).items())
    return [host for host in hosts if host in known]


def _all_entries(session: Session) -> DomainEntries:
    """Return the entries of every hypervisor's rt_domains, by guest. The first host to ask reads them for all."""
    entries = session.scratch.domain_entries[ALL_HOSTS]
    if entries is None:
        entries = DomainEntries(of_guest={}, errors=[])
        for hypervisor in session.hosts_in("rt_hypervisors"):
            try:
                for guest, domain in _entries_of(session, hypervisor):
                    entries["of_guest"].setdefault(guest, []).append(domain)
            except RtError as error:
                entries["errors"].append(str(error))
        session.scratch.domain_entries[ALL_HOSTS] = entries
    return entries


def listed_domains(session: Session, hypervisor: str) -> list[Any]:
    """Return another host's rt_domains. If a template in the list fails, return the keys that have no template."""
    try:
        listed = session.variable_of(hypervisor, "rt_domains")
    except RtError:
        listed = session.raw_variable_of(hypervisor, "rt_domains")
        if not isinstance(listed, list) or not all(isinstance(entry, Mapping) for entry in listed):
            raise
        listed = [{key: value for key, value in entry.items() if "{{" not in str(value)} for entry in listed]
    return listed if isinstance(listed, list) else []


def _entries_of(session: Session, hypervisor: str) -> Iterator[tuple[str, chain.DomainEntry]]:
    """Yield the managed entries of a hypervisor's rt_domains, each with its guest's name in the inventory.

    Only the linking keys are read: a mistake in an entry fails its hypervisor, and with that its own guests.
    """
    keys = ("name", "host", "state", "kvmclock", "realtime_vcpus")
    specs = {key: SPECS["rt_domains"]["options"][key] for key in keys}
    profile = ""
    with suppress(RtError):
        profile = str(session.variable_of(hypervisor, "rt_profile")).strip().lower()
    for given in listed_domains(session, hypervisor):
        if not isinstance(given, Mapping) or "name" not in given:
            continue
        try:
            entry = validate(specs, {key: given[key] for key in keys if key in given})
        except RtError:
            entry = validate(specs, {"name": str(given["name"])})
        if entry["state"] == "managed":
            kvmclock = keeps_kvmclock(entry["kvmclock"], profile)
            domain = chain.DomainEntry(
                hypervisor=hypervisor, domain=entry["name"], realtime_vcpus=entry["realtime_vcpus"], kvmclock=kvmclock
            )
            yield entry["host"] or entry["name"], domain


def check_chain(session: Session, inputs: Inputs, own_entry: chain.DomainEntry | None) -> None:
    """Refuse a guest whose isolated CPUs are not real-time vCPUs, or that wants a kvmclock which it lacks."""
    if own_entry and not inputs.offline and not inputs.machine["container"]:
        chain.check_from_guest(inputs, session.host, own_entry)
    entries = managed_entries(inputs.options)
    guest_hosts = session.hosts_in("rt_guests")
    for guest in inputs.guests:
        host = entries[guest.name]["host"] or guest.name if guest.name in entries else None
        if host is not None and host in guest_hosts:
            isolated = session.variable_of(host, "rt_isolated_cpus")
            chain.check_from_hypervisor(session.host, guest, guest_host=host, value=isolated)
            has_kvmclock = keeps_kvmclock(entries[guest.name]["kvmclock"], inputs.options["rt_profile"])
            if not has_kvmclock and is_word(session.variable_of(host, "rt_guest_clock"), "host"):
                raise chain.without_kvmclock(f"rt_guest_clock of {host}")


def _on_hypervisor(session: Session) -> tuple[chain.DomainEntry, Outcome, Row | None] | None:
    """Return this guest's entry, its hypervisor's outcome, and its domain's row there. None for any other host."""
    if session.machine_kind != "guest" or not (entry := domain_entry_of(session)):
        return None
    outcome = session.scratch.outcomes[entry["hypervisor"]]
    rows = [row for row in outcome["rows"] if row["name"] == entry["domain"]]
    # Starting a guest can add a second row. A row that waits then counts.
    return entry, outcome, max(rows, key=_waits_to_start, default=None)


def _waits_to_start(row: Row) -> bool:
    """Return whether a domain's row says that the domain is pending, and does not run yet."""
    return row["state"] == PENDING and row["needs"] != "restart" and row["activity"] != "running"


def require_hypervisor(session: Session, work: str) -> bool:
    """Refuse to touch a guest whose hypervisor has failed or not started it. Return whether it was just started."""
    if not (found := _on_hypervisor(session)):
        return False
    entry, outcome, row = found
    if outcome["error"] or outcome["rollout"]["in_turn"]:
        raise RtError(f"not {work}, because its hypervisor {entry['hypervisor']} failed.")
    if row and _waits_to_start(row):
        raise RtError(f"not reached, because its domain on {entry['hypervisor']} is pending: {row['note']}.")
    return entry["domain"] in outcome["rollout"]["started_guests"]


def awaited_reboot(session: Session) -> str:
    """Return a message if this guest first starts after its hypervisor's reboot, and otherwise an empty string."""
    if not (found := _on_hypervisor(session)):
        return ""
    entry, outcome, row = found
    is_held_back = row and _waits_to_start(row) and row["activity"] != "absent"
    if outcome["error"] or unfinished_work(outcome) or not is_held_back:
        return ""
    waiting = f"its domain first starts after the reboot of {entry['hypervisor']}"
    return waiting if waiting_for(outcome["rows"], "reboot") else ""


def is_yet_to_be_created(session: Session) -> bool:
    """Return whether this host is a guest whose domain does not exist on its hypervisor yet."""
    _entry, _outcome, row = _on_hypervisor(session) or (None, None, None)
    return row is not None and row["activity"] == "absent"
