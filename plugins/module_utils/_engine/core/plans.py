"""Each concern's plan, as it is stored on a host."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, cast

from ..._machine.folders import PLANS
from ..._machine.host import Host
from ..._settings.model import Setting
from .concerns import CONCERNS
from .documents import load_document, save_document


class Plan(TypedDict):
    machine_kind: str
    # The CPUs that are online once it is applied.
    topology: str
    # The isolated CPUs, or None in a concern that does not depend on them.
    isolated: str | None
    settings: list[dict[str, Any]]


# Plans by their concern. None means that the concern is reverted.
Plans = Mapping[str, "Plan | None"]


def settings_of(plan: Plan | None) -> list[Setting]:
    return [Setting(**entry) for entry in plan["settings"]] if plan else []


def secrets_in(plan: Plan | None) -> list[str]:
    """Return the values from a vault that a plan's settings hold."""
    return [secret for setting in settings_of(plan) for secret in setting.options.get("secrets", ())]


def load_plan(host: Host, concern: str) -> Plan | None:
    types = {"machine_kind": str, "topology": str, "settings": list}
    remedy = "Delete it and run tune, which writes it again."
    if (found := load_document(host, f"{PLANS}/{concern}.json", remedy=remedy, types=types)) is None:
        return None
    return cast("Plan", {name: found.get(name) for name in (*types, "isolated")})


def load_plans(host: Host, concerns: Iterable[str] = CONCERNS) -> dict[str, Plan]:
    return {concern: plan for concern in concerns if (plan := load_plan(host, concern))}


def save_plan(host: Host, concern: str, plan: Plan | None) -> None:
    """Store a concern's plan on the host. None deletes the stored plan."""
    if plan is None:
        host.remove(f"{PLANS}/{concern}.json")
        host.remove_if_empty(PLANS)
    else:
        save_document(host, f"{PLANS}/{concern}.json", document=dict(plan), mode=0o600 if secrets_in(plan) else 0o644)
