"""What a host is busy with, said before a request that can take minutes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....module_utils._engine.messages import Reply
from ..._plan.build import HostPlan
from ..session.session import Session


def _long_changes(session: Session, seen: Reply, plan: HostPlan, *, later: Sequence[str]) -> Iterator[str]:
    """Yield a phrase for each planned change that can take minutes, such as installing a kernel."""
    settings = [one for concern, part in plan.concerns.items() if concern not in later for one in part["settings"]]
    kernel = seen["machine"]["kernel"]
    virtualisation = seen["virtualisation"]
    for setting in settings:
        if setting["kind"] == "kernel" and not seen["machine"]["container"] and setting["options"]["packages"]:
            if not kernel["realtime"] or setting["value"] not in ("", kernel["release"]):
                yield f"installing {', '.join(setting['options']['packages'])} unless it is there"
        elif setting["kind"] == "packages" and setting["variable"] == "rt_domains" and not seen["libvirt"]:
            yield "installing libvirt and QEMU"
        elif setting["kind"] == "domain":
            name = setting["options"]["guest"]["name"]
            if name not in virtualisation["domains"] and setting["options"]["source"].get("image"):
                yield f"making the disk of {name}"
            elif name in virtualisation["running"] and session.options["rt_allow_guest_restart"]:
                seconds = session.options["rt_domain_shutdown_timeout"]
                yield f"waiting up to {seconds} s for each guest that needs a restart to shut down"


def announce_long_changes(session: Session, seen: Reply, plan: HostPlan, *, later: Sequence[str]) -> None:
    """Print the planned changes that can take minutes, before they are applied."""
    if work := list(dict.fromkeys(_long_changes(session, seen, plan, later=later))):
        session.announce(f"{'; '.join(work)}. This can take some minutes.")
