"""A domain's XML, edited one slot at a time so that all the rest stays as it is.

A slot is named by a path from the root: `cputune/emulatorpin` is those elements, `clock/timer[name=tsc]` is the ones
with that attribute, `devices/hostdev[host_device=0000:3b:00.0]` is the one for that PCI device of the host's,
`qemu:commandline/qemu:arg[option=-name]` is that option of QEMU's with its argument, and `cpu@` is that element's
attributes. Its value is XML text, empty where nothing is there.
minidom is used because it keeps namespace prefixes and comments.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from typing import cast
from xml.dom import minidom
from xml.dom.minidom import Element
from xml.parsers.expat import ExpatError

from .._errors import RtError
from .._machine.cpus import kernel_cpus
from .._sizes import DEEPEST

_QEMU_NAMESPACE = "http://libvirt.org/schemas/domain/qemu/1.0"
_SECRET = re.compile(
    r"""(\bpasswd=(['"])|\b(?:password|passwd|passphrase|secret,[^'"]*?data)=(?!['"]))(?(2).*?(?=\2)|[^,'"\s<]*)"""
)


def redact(text: str) -> str:
    """Replace the passwords and secrets in domain XML, or in a libvirt error, with asterisks."""
    return _SECRET.sub(r"\1********", text)


def element(tag: str, content: str = "", /, **attributes: object) -> str:
    """Return the text of an XML element. Attributes that are None are left out."""
    written = "".join(f' {name}="{html.escape(str(value))}"' for name, value in attributes.items() if value is not None)
    return f"<{tag}{written}>{content}</{tag}>" if content else f"<{tag}{written}/>"


def children(parent: Element) -> Iterator[Element]:
    return (node for node in parent.childNodes if isinstance(node, Element))


def text_of(node: Element) -> str:
    return "".join(child.data for child in node.childNodes if isinstance(child, minidom.Text)).strip()


def cpuset(text: str) -> list[int]:
    """Parse a libvirt list such as 0-3,^2. Its terms count in order, and its numbers may exceed the kernel's."""
    members = kernel_cpus(text)
    if "^" in text:
        members.clear()
        for term in text.split(","):
            (members.difference_update if "^" in term else members.update)(kernel_cpus(term))
    return sorted(members)


def to_bytes(size: str, unit: str) -> int:
    """Convert a size in one of libvirt's units to bytes: k and KiB are 1024, KB is 1000."""
    unit = unit.lower() or "k"
    power = "bkmgtpe".index(unit[0])
    return int(int(size) * (1000 if power and unit[1:] == "b" else 1024) ** power)


def host_device(node: Element) -> str:
    """Return the host's PCI address that a <hostdev> or an <interface> passes through, or an empty string."""
    sources = (child for child in children(node) if child.tagName == "source")
    addresses = [child for source in sources for child in children(source) if child.tagName == "address"]
    if not addresses or node.getAttribute("type") not in ("pci", "hostdev"):
        return ""
    return pci_address(addresses[0])


def pci_address(node: Element) -> str:
    """Return the PCI address in an <address> element, as the kernel writes it."""
    parts = (node.getAttribute(name) or "0" for name in ("domain", "bus", "slot", "function"))
    # libvirt reads these as C does.
    numbers = (int(part, 16 if "x" in part.lower() else 8 if part[0] == "0" else 10) for part in parts)
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)


def _qemu_option(node: Element) -> str:
    """Return the option of QEMU's that a <qemu:arg> is, or else the one before it, whose argument it is."""
    if (value := node.getAttribute("value")).startswith("-"):
        return value
    before = node.previousSibling
    while before and not isinstance(before, Element):
        before = before.previousSibling
    return before.getAttribute("value") if before else ""


def _selected_by(node: Element, name: str) -> str:
    """Return what a slot's `[name=value]` compares with its value: an attribute, or one of two derived values."""
    derive = {"host_device": host_device, "option": _qemu_option}.get(name)
    return derive(node) if derive else node.getAttribute(name)


def _parse_slot_value(value: str) -> list[Element]:
    return list(children(parse(f'<slot xmlns:qemu="{_QEMU_NAMESPACE}">{value}</slot>')))


def parse(text: str) -> Element:
    """Parse XML and return its root element. Refuses entities and deep nesting."""
    if "<!ENTITY" in text:
        raise RtError("the XML declares an entity, which can stand for text of any size.")
    try:
        root = cast(Element, minidom.parseString(text).documentElement)
    except ExpatError as error:
        raise RtError(f"the XML is not well formed: {error}.") from error
    level = [root]
    for _depth in range(DEEPEST):
        if not (level := [child for node in level for child in children(node)]):
            return root
    raise RtError(f"the XML is nested too deeply. The limit is {DEEPEST} levels.")


def _comparable_form(node: Element) -> tuple[object, ...]:
    """Return an element as a tuple that ignores order, units, and what libvirt adds while a domain runs."""
    attributes: dict[str, object] = dict(node.attributes.items())
    for name in {"cpuset", "nodeset", "vcpus"} & set(attributes):
        attributes[name] = cpuset(str(attributes[name]))
    if "size" in attributes:
        attributes["size"] = to_bytes(str(attributes["size"]), str(attributes.pop("unit", "")))
    if node.tagName == "cachetune":
        # libvirt names the allocation while the domain runs.
        attributes.pop("id", None)
    # libvirt adds these to an interface while the domain runs.
    inside = [one for one in children(node) if node.tagName != "interface" or one.tagName not in ("alias", "driver")]
    return node.tagName, sorted(attributes.items()), text_of(node), sorted(map(repr, map(_comparable_form, inside)))


def same(first: str, second: str) -> bool:
    """Tell whether two XML fragments mean the same, whatever their order, units and spacing."""
    if first == second:
        return True
    one, other = (
        sorted(repr(_comparable_form(node)) for node in _parse_slot_value(value)) for value in (first, second)
    )
    return one == other


class Document:
    """A libvirt domain's XML, read and edited by slot: a path such as `clock/timer[name=tsc]`."""

    def __init__(self, text: str) -> None:
        self.root = parse(text)
        if self.root.tagName != "domain":
            raise RtError("the XML is not a libvirt <domain>.")

    def __str__(self) -> str:
        return self.root.toxml()

    def find(self, slot: str) -> list[Element]:
        """Return the elements at a slot's path."""
        found = [self.root]
        for tag, name, value in re.findall(r"([\w:-]+)(?:\[(\w+)=([^]]*)\])?", slot):
            found = [
                child
                for parent in found
                for child in children(parent)
                if child.tagName == tag and (not name or value == _selected_by(child, name))
            ]
        return found

    def attribute(self, slot: str, name: str) -> str:
        return next((node.getAttribute(name) for node in self.find(slot)), "")

    def attributes(self, slot: str) -> dict[str, str]:
        return next((dict(node.attributes.items()) for node in self.find(slot)), {})

    def text(self, slot: str) -> str:
        return next(map(text_of, self.find(slot)), "")

    def get(self, slot: str) -> str:
        """Return the XML text at a slot's path, or an empty string."""
        if slot.endswith("@"):
            attributes = self.attributes(slot)
            return element(slot[:-1], **attributes) if attributes else ""
        return "".join(re.sub(r">\s+<", "><", node.toxml()) for node in self.find(slot))

    def put(self, slot: str, value: str) -> None:
        """Replace the XML at a slot's path with `value`, and remove parent elements that this leaves empty."""
        if value and slot.startswith("qemu:"):
            self.root.setAttribute("xmlns:qemu", _QEMU_NAMESPACE)
        if slot.endswith("@"):
            holder = self._find_or_create(slot[:-1])
            for name in list(holder.attributes.keys()):
                holder.removeAttribute(name)
            for name, given in (pair for node in _parse_slot_value(value) for pair in node.attributes.items()):
                holder.setAttribute(name, given)
        else:
            holder = self._find_or_create(slot.rpartition("/")[0])
            old = self.find(slot)
            # In the same place, since the order of a domain's NICs says which is its first.
            for node in _parse_slot_value(value):
                holder.insertBefore(node, old[0] if old else None)
            for node in old:
                holder.removeChild(node)
        while holder is not self.root and not (holder.attributes.length or any(children(holder)) or text_of(holder)):
            parent = cast(Element, holder.parentNode)
            parent.removeChild(holder)
            holder = parent

    def _find_or_create(self, path: str) -> Element:
        if not self.find(path):
            above, _slash, tag = path.rpartition("/")
            (node,) = _parse_slot_value(element(tag, offset="utc" if tag == "clock" else None))
            self._find_or_create(above).appendChild(node)
        return self.find(path)[0]
