"""Refusing an edit to the keys that only create a guest, unless the guest has been changed to match."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ....module_utils._domain.create import disk_paths
from ....module_utils._domain.origin import Origin, digest, digest_without_passwords, xml_digest
from ....module_utils._errors import RtError
from ....module_utils._settings.model import domain_name
from ..._options import Options
from ..._plan.build import HostPlan
from ..._plan.input.names import with_pci_domain
from ..._plan.resolve.guest import label, managed_entries
from ..session import inventory
from ..session.session import Session

Source = Mapping[str, Any]
Nic = Mapping[str, Any]
# A key of the entry, and what is wrong with it.
Faults = Iterator[tuple[str, str]]


def check_edits(session: Session, plan: HostPlan) -> list[str]:
    """Raise for an edit to a guest's source that would have no effect. Return warnings for earlier such edits.

    An edit is a difference from the stored plan, so an entry that an older release accepted stays accepted.
    """
    facts = plan.inputs.virtualisation
    stored = {one["target"]: one["options"] for one in facts["planned"]}
    entries = managed_entries(plan.inputs.options)
    warnings: list[str] = []
    for setting in plan.concerns["domain"]["settings"]:
        name, source = domain_name(setting["target"]), setting["options"].get("source")
        if not source or name not in facts["origins"]:
            continue
        origin = facts["origins"][name]
        before = stored[setting["target"]].get("source") or stored[setting["target"]]["former_source"]
        refused = list(_xml_faults(session, entries[name], before, origin))
        stale: list[tuple[str, str]] = []
        if source.get("image"):
            has_pools = bool(setting["options"]["guest"]["functions"])
            for key, fault in (
                *_disk_faults(name, source, before, origin),
                *_definition_faults(name, source, before, origin, has_pools),
            ):
                field = "disk_kib" if key == "disk_size" else key
                (stale if source[field] == before.get(field) else refused).append((key, fault))
            (refused if origin["seed_is_binding"] else stale).extend(_seed_faults(entries[name], origin))
            warnings += _seed_warnings(entries[name], origin)
        if refused:
            key, fault = refused[0]
            raise RtError(f"{label(name, key)} cannot be applied to a guest that was created already: {fault}.")
        warnings += [f"{label(name, key)} has no effect: {fault}" for key, fault in stale]
    return warnings


def _xml_faults(session: Session, entry: Options, before: Source, origin: Origin) -> Faults:
    """Yield a fault if an entry's `xml` is not the XML that its existing domain was defined from."""
    if not entry["xml"] or origin["nics"] is None:
        return
    if not before.get("xml") or origin["xml_digest"] not in (None, xml_digest(inventory.xml_of(session, entry))):
        yield "xml", f"it was defined from other XML. Make the change with virsh edit {entry['name']}, and remove xml"


def _advice_to_recreate(name: str) -> str:
    """Return the sentence that tells how to create a guest anew."""
    return f"To start afresh, undefine the domain and move {' and '.join(disk_paths(name))} away"


def _disk_faults(name: str, source: Source, before: Source, origin: Origin) -> Faults:
    """Yield a fault for each of the keys image, linked and disk_size that the guest's existing disk does not match."""
    disk, _seed = disk_paths(name)
    anew = f"Put the key back. {_advice_to_recreate(name)}"
    if not origin["disk_kib"]:
        if origin["nics"] is not None and source["image"] != before.get("image"):
            yield "image", "it has a disk of its own, which is never replaced. Put the key back, or remove image"
        return
    if source["image"] not in (before.get("image"), origin["backing_file"]):
        yield "image", f"its disk was made from {before.get('image') or 'another'}, and is never replaced. {anew}"
    if source["linked"] != bool(origin["backing_file"]):
        yield "linked", f"its disk is {'an overlay' if origin['backing_file'] else 'a copy'}. {anew}"
    wanted = source["disk_kib"]
    if wanted > origin["disk_kib"]:
        remedy = f"Grow it with virsh blockresize {name} {disk} {wanted}KiB, or qemu-img resize while it is shut off"
        yield "disk_size", f"its disk has {origin['disk_kib'] // 1024}M, and we resize none. {remedy}"
    elif 0 < wanted < origin["disk_kib"] and wanted != before.get("disk_kib"):
        yield "disk_size", f"its disk has {origin['disk_kib'] // 1024}M, and is never shrunk. Put the key back"


def _definition_faults(name: str, source: Source, before: Source, origin: Origin, has_pools: bool) -> Faults:
    """Yield a fault for each of the keys uefi and nics that the existing domain's definition does not match."""
    if origin["nics"] is None:
        return
    remedy = f"Put the key back, or first make the same change with virsh edit {name}"
    if source["uefi"] != origin["uefi"] and (source["uefi"] or before.get("uefi")):
        yield "uefi", f"it boots {'by' if origin['uefi'] else 'without'} UEFI. {remedy}"
    unmatched = list(origin["nics"])
    # Those that name a MAC go first, since each of them fits only one.
    for nic in sorted(source["nics"], key=lambda nic: not nic["mac"]):
        if found := next((one for one in unmatched if _is_same_nic(nic, one)), None):
            unmatched.remove(found)
        else:
            yield "nics", f"its domain has no {_describe_nic(nic)}. {remedy}"
    dropped = list(before.get("nics", ()))
    for nic in source["nics"]:
        if nic in dropped:
            dropped.remove(nic)
    for nic in dropped:
        # A VF that was named by its address may now come from a pool.
        if not (has_pools and _pci_address(nic)) and any(_is_same_nic(nic, one) for one in unmatched):
            yield "nics", f"its domain still has the {_describe_nic(nic)}. {remedy}"


def _pci_address(nic: Nic) -> str:
    """Return the full PCI address of a passed-through NIC, or an empty string for a virtual NIC."""
    given = nic["pci"] or nic["sriov"]
    return with_pci_domain(given) if given else ""


def _is_same_nic(wanted: Nic, actual: Nic) -> bool:
    """Return whether a NIC in rt_domains matches a NIC that the domain has."""
    return (
        _pci_address(wanted) == actual["address"]
        and all(wanted[key] in (None, "", actual[key]) for key in ("bridge", "vhost_user", "mac"))
        and (not wanted["vhost_user"] or wanted["vhost_user_mode"] == actual["vhost_user_mode"])
        and (wanted["vlan"] or 0) == actual["vlan"]
        and (wanted["queues"] or 1) == actual["queues"]
    )


def _describe_nic(nic: Nic) -> str:
    keys = ["bridge", "pci", "sriov", "vhost_user", "mac", "vlan", "queues"]
    keys += ["vhost_user_mode"] if nic["vhost_user"] else []
    return f"NIC with {', '.join(f'{key} {nic[key]}' for key in keys if nic[key])}"


def _seed_faults(entry: Options, origin: Origin) -> Faults:
    """Yield a fault for each cloud-init text that differs from the one that the guest was created with."""
    remedy = f"Put it back, or make the change in the guest and remove the key. {_advice_to_recreate(entry['name'])}"
    for key, text in inventory.seed_texts(entry).items():
        if origin["seed"] and digest_without_passwords(text) not in origin["seed_without_passwords"]:
            yield key, f"its seed has another text, which cloud-init reads only at the first boot. {remedy}"


def _seed_warnings(entry: Options, origin: Origin) -> Iterator[str]:
    """Yield a warning for each cloud-init text that differs from the seed's only in the hashes of passwords."""
    for key, text in inventory.seed_texts(entry).items():
        if digest(text) not in origin["seed"] and digest_without_passwords(text) in origin["seed_without_passwords"]:
            yield (
                f"{label(entry['name'], key)} has another password hash than the guest was created with. We cannot "
                "tell a new salt from a new password, which the guest would not get. Give password_hash a fixed salt"
            )
