"""The hosts of a run that has rt_target: checking that choice, and finding the hypervisors and the guests."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from ....module_utils._errors import RtError
from ....module_utils._settings.values import summarise
from ..._options import refuse
from ..session.inventory import listed_domains
from ..session.scratch import ALL_HOSTS, Target
from ..session.session import Session
from ..session.task import GROUPS


def refuse_late_target(session: Session) -> None:
    """Refuse an rt_target that a host has from the inventory or from a fact, which `hosts:` cannot see."""
    if session.target and session.target["is_given"]:
        return
    for host in session.variables["ansible_play_hosts_all"]:
        value = None
        with suppress(RtError):
            value = session.raw_variable_of(host, "rt_target")
        if value is not None:
            problem = f"{host} has it as its own variable, but Ansible chooses a play's hosts before it reads those."
            raise refuse("rt_target", value, f"{problem} Remove it there, and give it with -e rt_target=PATTERN.")


def no_host(target: Target | None) -> RtError:
    """Return the error for a run that has no host."""
    if not target:
        return RtError(
            f"no host is in the groups {', '.join(sorted(GROUPS))}. Check the inventory, -i and --limit, "
            "or name your own hosts or groups with -e rt_target=PATTERN."
        )
    problem = target["problem"] or "no host matches. Check the pattern, the inventory, -i and --limit."
    return refuse("rt_target", target["pattern"], problem)


def sort_into_groups(session: Session, target: Target, members: list[str]) -> None:
    """Store which hosts are hypervisors and which are guests, by rt_domains and by any groups of ours.

    The whole inventory is read, since a guest is still a guest in a run that leaves its hypervisor out.
    """
    groups = session.variables["groups"]
    known = dict.fromkeys([*groups["all"], *target["hosts"]])
    hypervisors, guests = set(groups.get("rt_hypervisors", ())), set(groups.get("rt_guests", ()))
    unread = []
    for host in known:
        try:
            if (raw := session.raw_variable_of(host, "rt_domains")) and isinstance(raw, Mapping):
                raise RtError(f"rt_domains of {host} must be a list. Start each entry with a dash.")
            entries = listed_domains(session, host) if raw else []
        except RtError as error:
            if target["is_given"] and host in members:
                raise RtError(f"rt_target: it is not known which hosts are guests, because {error}") from error
            unread.append(host)
            continue
        if entries:
            hypervisors.add(host)
        named = (entry.get("host") or entry.get("name") for entry in entries if isinstance(entry, Mapping))
        guests |= {str(name).strip() for name in named} - {host}
    if unread:
        session.say(f"warning: rt_domains of {summarise(unread)} cannot be read, so any guests there count as hosts")
    target["groups"] = {
        "rt_hypervisors": [host for host in known if host in hypervisors],
        "rt_guests": [host for host in known if host in guests],
    }
    session.scratch.target[ALL_HOSTS] = target
