"""What must hold of a server after every step. Those that act on it are undone, so the sequence goes on undisturbed."""

import re
from itertools import permutations
from xml.etree import ElementTree

from . import checkpoint, menu
from .inventory import CREATED_GUEST
from .server import TO_RESTART, devices_of

# An edit can ask for what cannot be had. Any other refusal is a fault.
_MISTAKES = re.compile(
    "|".join(
        [
            r"there is no such port with SR-IOV",
            r"VF\(s\) are \d+ short",
            r"also runs real-time vCPU",
            r"which is not isolated",
            r"there are \d+: \d+ short",
        ]
    )
)
_STOPPED_GUESTS = "var/lib/quietcore/stopped-guests.json"
# Stand-ins' records, what each boot or rename makes anew, and the boot's files, which have a check of their own.
_NOT_COMPARED = re.compile(
    r"stubs|run|boot|proc/(cmdline|sys/kernel/(random|osrelease|version))"
    r"|sys/(class/net|bus/pci/drivers|bus/pci/devices/[^/]+/net|kernel/iommu_groups)"
)


def default_entry_can_boot(server):
    line = server.machine.next_line()
    release = menu.release_of(line)
    for path in (f"boot/vmlinuz-{release}", f"boot/initrd.img-{release}"):
        assert path in server.machine, f"the default entry cannot boot: /{path} is missing"
    assert len(re.findall(r" root=\S", line)) == 1, f"the default entry cannot boot: {line}"


def _cpus(text):
    spans = ([int(end) for end in span.split("-")] for span in text.split(","))
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


def _pinned_cpus(xml, realtime_only=False):
    domain = ElementTree.fromstring(xml)
    realtime = {vcpu for one in domain.iter("vcpusched") for vcpu in _cpus(one.get("vcpus"))}
    pins = (pin for pin in domain.iter("vcpupin") if not realtime_only or int(pin.get("vcpu")) in realtime)
    return {cpu for pin in pins for cpu in _cpus(pin.get("cpuset"))}


def nothing_belongs_to_two_guests(server):
    """Look at the definitions, and at the guests that run. Only vCPUs that are not real-time may share a CPU."""
    domains = checkpoint.read_domains(server.virt)
    for view in ("stored", "live"):
        texts = {name: getattr(domain, view) for name, domain in domains.items() if getattr(domain, view)}
        for one, other in permutations(texts, 2):
            devices = set(devices_of(texts[one])) & set(devices_of(texts[other]))
            assert not devices, f"a device belongs to two guests: {one} and {other} have {devices} ({view})"
            cpus = _pinned_cpus(texts[one], realtime_only=True) & _pinned_cpus(texts[other])
            assert not cpus, f"a CPU belongs to two guests: {one} and {other} have {cpus} ({view})"


def _apart_from_starting_guests(domains, files):
    """Leave out what even a refused run must do: start the guests that an interrupted run has shut down."""
    definitions = {name: domain.stored for name, domain in domains.items()}
    return definitions, {path: file for path, file in files.items() if not _STOPPED_GUESTS.startswith(path)}


def tune_ends_well(server, consents):
    """Run `tune`, and return whether it took the inventory. It may only refuse a mistake, and before any write."""
    before = server.contents()
    owes_a_start = _STOPPED_GUESTS in server.machine
    ran = server.tune(consents)
    nothing_belongs_to_two_guests(server)
    default_entry_can_boot(server)
    if ran.error:
        assert _MISTAKES.search(ran.error), f"tune fails: {ran.error}"
        after = server.contents()
        if owes_a_start:
            before, after = _apart_from_starting_guests(*before), _apart_from_starting_guests(*after)
        assert after == before, f"tune refuses after a write: {ran.error}"
    return not ran.error


def tune_does_nothing(server, consents):
    """Run `tune` right after one with the same consents."""
    boots, before = server.boots, server.contents()
    ran = server.tune(consents)
    assert not ran.error, f"a second tune fails: {ran.error}"
    assert server.boots == boots, f"a second tune reboots:\n{ran.text}"
    assert not ran.outcome["changed"], f"a second tune changes {ran.outcome['changed']}"
    assert server.contents() == before, "a second tune writes"
    if set(TO_RESTART) <= set(consents):
        assert not ran.outcome["result"]["reboot_pending"], f"a second tune asks for a reboot:\n{ran.text}"


def _still_passes_after_a_boot(server):
    server.reboot()
    ran = server.audit()
    assert not ran.error, f"audit passed, and fails after a boot:\n{ran.text}"


def one_tune_is_enough(server):
    """After a `tune` that may reboot, a second has nothing to do, and `audit` passes, also after a boot."""
    with server.aside():
        if tune_ends_well(server, TO_RESTART):
            tune_does_nothing(server, TO_RESTART)
            ran = server.audit()
            assert not ran.error, f"audit fails after a tune that may reboot:\n{ran.text}"
            _still_passes_after_a_boot(server)


def a_passing_audit_outlasts_a_boot(server):
    if not server.audit().error:
        with server.aside():
            _still_passes_after_a_boot(server)


def _arguments(line):
    return line.split()[1:]


def revert_gives_back_what_was_found(server):
    """Compare files, knobs, boot entries and guests. The administrator's kernels stay, and so does a created guest."""
    with server.aside() as before:
        ran = server.revert(TO_RESTART)
        assert not ran.error, f"revert fails: {ran.error}"
        default_entry_can_boot(server)
        now, lines = server.save(), [server.machine.next_line(), *menu.lines(server.machine)]
        server.restore(server.found)
        found, found_line = server.found, server.machine.next_line()
    differing = {path for path, _file in now.files.items() ^ found.files.items()}
    left = {path for path in differing if not _NOT_COMPARED.match(path)}
    if not before.facts.touched_kernels:
        left |= {path for path in differing if path.startswith("boot")}
    assert not left, f"revert does not give back {sorted(left)}"
    for line in lines:
        assert _arguments(line) == _arguments(found_line), f"revert leaves the boot entry {line}"
    theirs = {path for path in before.files if path.startswith("boot/vmlinuz-") and "-rt-" not in path}
    assert theirs <= now.files.keys(), "revert removes a kernel that we never installed"
    for name in now.domains.keys() - {CREATED_GUEST}:
        assert now.domains[name].stored == found.domains[name].stored, f"revert does not give back guest {name}"
        assert now.domains[name].autostart == found.domains[name].autostart, f"revert leaves {name}'s autostart"
    down = [name for name, domain in before.domains.items() if domain.live and not now.domains[name].live]
    assert not down, f"revert leaves {down} shut off"


ALL = (
    default_entry_can_boot,
    nothing_belongs_to_two_guests,
    a_passing_audit_outlasts_a_boot,
    one_tune_is_enough,
    revert_gives_back_what_was_found,
)


def check(server):
    for invariant in ALL:
        invariant(server)
