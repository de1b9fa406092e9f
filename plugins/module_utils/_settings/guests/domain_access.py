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
    """Return the run's connection to libvirt, or None until libvirt and its binding are installed."""
    if context.hypervisor is None and is_present(context.host):
        with suppress(NoBindingError):
            context.hypervisor = Hypervisor(context.uri)
    return context.hypervisor


def require(context: Context) -> Hypervisor:
    """Return the run's connection to libvirt, or raise an error that says what is missing."""
    if not is_present(context.host):
        raise RtError("libvirt is not running. Install it, or run the role rt_hypervisor.")
    return connect(context) or Hypervisor(context.uri)


def documents(context: Context, name: str) -> tuple[Document, Document | None]:
    """Return a domain's stored XML, and its live XML if it runs."""
    hypervisor = require(context)
    return context.once(f"domain {name}", lambda: (hypervisor.stored(name), hypervisor.live(name)))


def summaries(context: Context) -> tuple[dict[str, Summary], dict[str, Summary]]:
    """Return two tables by domain name: summaries of all stored definitions, and of the running domains."""
    hypervisor = connect(context)
    pairs = {name: documents(context, name) for name in (hypervisor.names() if hypervisor else [])}
    defined = {name: summarise_domain(stored) for name, (stored, _live) in pairs.items()}
    return defined, {name: summarise_domain(live) for name, (_stored, live) in pairs.items() if live}


def summaries_in_files(host: Host) -> dict[str, Summary]:
    """Return summaries of the domains in /etc/libvirt/qemu, for a copy of a machine, which has no libvirt to ask."""
    found = [Document(host.read(path) or "") for path in host.glob("/etc/libvirt/qemu/*.xml")]
    return {document.text("name"): summarise_domain(document) for document in found}
