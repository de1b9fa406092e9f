"""The one connection to libvirt that a run's settings share."""

from __future__ import annotations

from contextlib import suppress

from ..._domain.document import Document
from ..._domain.hypervisor import Hypervisor, NoBindingError
from ..._domain.presence import is_present
from ..._domain.summary import Summary, summarise_domain
from ..._errors import RtError
from ..._machine.host import Host
from ..model import Context


def connect(context: Context) -> Hypervisor | None:
    """The connection to libvirt. None until libvirt and its binding are installed."""
    if context.hypervisor is None and is_present(context.host):
        with suppress(NoBindingError):
            context.hypervisor = Hypervisor(context.uri)
    return context.hypervisor


def require(context: Context) -> Hypervisor:
    if not is_present(context.host):
        raise RtError("libvirt is not running. Install it, or run the role rt_hypervisor.")
    return connect(context) or Hypervisor(context.uri)


def documents(context: Context, name: str) -> tuple[Document, Document | None]:
    """The stored definition and, if the domain runs, the live one."""
    hypervisor = require(context)
    return context.once(f"domain {name}", lambda: (hypervisor.stored(name), hypervisor.live(name)))


def summaries(context: Context) -> tuple[dict[str, Summary], dict[str, Summary]]:
    """Every domain as it is defined, and the running ones as they run."""
    hypervisor = connect(context)
    pairs = {name: documents(context, name) for name in (hypervisor.names() if hypervisor else [])}
    defined = {name: summarise_domain(stored) for name, (stored, _live) in pairs.items()}
    return defined, {name: summarise_domain(live) for name, (_stored, live) in pairs.items() if live}


def summaries_in_files(host: Host) -> dict[str, Summary]:
    """The domains of a copy of a machine, which has no libvirt to ask."""
    found = [Document(host.read(path) or "") for path in host.glob("/etc/libvirt/qemu/*.xml")]
    return {document.text("name"): summarise_domain(document) for document in found}
