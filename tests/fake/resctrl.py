"""A stand-in for resctrl, with the rules of Linux 6.1's rdtgroup.c and ctrlmondata.c, and for libvirt's use of it."""

import errno
import os
import re
import shutil
from pathlib import Path

from ansible_collections.quietcore.linux.plugins.module_utils._machine.cpus import format_cpus, kernel_cpus
from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host

from . import commands
from .machine import CPU, FakeMachine

RESCTRL = "sys/fs/resctrl"
WAY_KIB = 1024


def add_l3_caches(machine, caches, ways=12):
    """Describe an L3 cache for each list of CPUs. Its id is its place in `caches`."""
    for number, cpus in enumerate(caches):
        files = {"level": 3, "id": number, "shared_cpu_list": cpus, "ways_of_associativity": ways}
        for cpu in kernel_cpus(cpus):
            for name, value in {**files, "size": f"{ways * WAY_KIB}K"}.items():
                machine[f"{CPU}/cpu{cpu}/cache/index3/{name}"] = value


class Resctrl:
    """Gives a fake machine cache allocation. The groups' files are written anew after each change."""

    def __init__(self, machine, monkeypatch, caches=("0-7",), ways=12):
        self.machine, self.caches, self.ways = machine, range(len(caches)), ways
        # As on Intel. AMD has `fewest` 0, and takes masks with holes.
        self.fewest, self.takes_holes, self.closids, self.shareable = 1, False, 16, 3 << ways - 2
        # "L3CODE" for a mount with cdp, and "L3_MON" where the kernel has switched allocation off.
        self.resource = "L3"
        self.groups, self.cpus, self.exclusive = {}, {}, set()
        # All that would interrupt a CPU.
        self.writes = []
        self.folder = machine.root / RESCTRL
        self.folder.mkdir(parents=True)
        add_l3_caches(machine, caches, ways)
        machine["proc/cpuinfo"] += " cat_l3"
        for name in ("mount", "umount"):
            machine.add_command(name)
            monkeypatch.setattr(commands, name, getattr(self, name), raising=False)
        self._intercept(monkeypatch)

    def _intercept(self, monkeypatch):
        set_value, boot = Host.set_value, FakeMachine.boot
        self._is_showing = False

        def writing(host, path, value):
            if not path.startswith(f"/{RESCTRL}/"):
                return set_value(host, path, value)
            group, _slash, name = path.removeprefix(f"/{RESCTRL}/").rpartition("/")
            return {"schemata": self.write_schemata, "cpus_list": self.write_cpus}[name](group, value)

        def of_groups(real, ours):
            def call(path, *arguments, **options):
                if Path(path).parent == self.folder and not self._is_showing:
                    return ours(Path(path).name)
                return real(path, *arguments, **options)

            return call

        monkeypatch.setattr(Host, "set_value", writing)
        monkeypatch.setattr(os, "mkdir", of_groups(os.mkdir, self.mkdir))
        monkeypatch.setattr(os, "rmdir", of_groups(os.rmdir, self.rmdir))
        monkeypatch.setattr(FakeMachine, "boot", lambda machine: (self.umount(), boot(machine)))

    @property
    def whole(self):
        return 2**self.ways - 1

    def _show(self, status="ok"):
        self._is_showing = True
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        files = {"info/last_cmd_status": status, "info/MB/num_closids": self.closids} if self.groups else {}
        if self.groups and self.resource != "L3_MON":
            info = {"cbm_mask": f"{self.whole:x}", "min_cbm_bits": self.fewest, "shareable_bits": f"{self.shareable:x}"}
            files |= {f"info/{self.resource}/{name}": value for name, value in info.items()}
            files[f"info/{self.resource}/num_closids"] = self.closids
        for group, masks in self.groups.items():
            sizes = {cache: f"{mask:b}".count("1") * WAY_KIB * 1024 for cache, mask in masks.items()}
            for name, values, shape in (("schemata", masks, "03x"), ("size", sizes, "d")):
                lines = [f"{self.resource:>6}:" + ";".join(f"{cache}={one:{shape}}" for cache, one in values.items())]
                lines = [] if self.resource == "L3_MON" else lines
                files[f"{group}/{name}"] = "\n".join([*lines, "    MB:" + ";".join(f"{one}=100" for one in masks)])
            files[f"{group}/cpus_list"] = format_cpus(cpu for cpu, its in self.cpus.items() if its == group)
        for path, text in files.items():
            self.machine[f"{RESCTRL}/{path.lstrip('/')}"] = text
        self._is_showing = False

    def _refuse(self, status, code=errno.EINVAL):
        self._show(status)
        raise OSError(code, os.strerror(code))

    def _done(self, what):
        self.writes.append(what)
        self._show()
        return ""

    def mount(self, _machine=None, arguments=None):
        assert arguments in (None, ["-t", "resctrl", "resctrl", str(self.folder)])
        if self.groups:
            raise commands.FailedError("mount: /sys/fs/resctrl: resctrl already mounted on /sys/fs/resctrl.")
        self.groups = {"": dict.fromkeys(self.caches, self.whole)}
        self.cpus = dict.fromkeys(kernel_cpus(self.machine[f"{CPU}/online"]), "")
        return self._done("mount")

    def umount(self, _machine=None, _arguments=None):
        """Every group goes with it, whoever has made it."""
        self.groups, self.exclusive = {}, set()
        return self._done("umount")

    def mkdir(self, name):
        """A new group gets the first run of the ways that no exclusive group holds."""
        if name in self.groups:
            raise FileExistsError(name)
        if len(self.groups) >= self.closids:
            self._refuse("Out of CLOSIDs", errno.ENOSPC)
        self.groups[name] = {}
        for cache in self.caches:
            free = self.whole & ~sum(self.groups[one][cache] for one in self.exclusive)
            self.groups[name][cache] = free & ~(free + (free & -free))
        self._done(f"mkdir {name}")

    def rmdir(self, name):
        del self.groups[name]
        self.exclusive.discard(name)
        self.cpus = {cpu: "" if group == name else group for cpu, group in self.cpus.items()}
        self._done(f"rmdir {name}")

    def write_schemata(self, group, text):
        """Caches that the text does not name keep their ways. One bad mask refuses all."""
        staged = {}
        for line in text.split("\n"):
            resource, _colon, parts = line.partition(":")
            if resource.strip() != "L3" or self.resource != "L3":
                self._refuse(f"Unknown or unsupported resource name '{resource}'")
            for cache, mask in (part.split("=") for part in parts.split(";")):
                if int(cache) not in self.caches or int(cache) in staged:
                    self._refuse(f"Duplicate domain {cache}" if int(cache) in staged else "ok")
                self._check_mask(group, int(cache), staged.setdefault(int(cache), int(mask, 16)))
        self.groups[group].update(staged)
        self._done(f"{group}/schemata")

    def _check_mask(self, group, cache, mask):
        runs = re.findall("1+", f"{mask:b}")
        if mask > self.whole or (self.fewest and not mask):
            self._refuse("Mask out of range")
        if len(runs) > 1 and not self.takes_holes:
            self._refuse(f"The mask {mask:x} has non-consecutive 1-bits")
        if runs and len(runs[-1]) < self.fewest:
            self._refuse(f"Need at least {self.fewest} bits in the mask")
        if any(mask & self.groups[one][cache] for one in self.exclusive - {group}):
            self._refuse("Overlaps with exclusive group")

    def write_cpus(self, group, text):
        """A CPU leaves the group that it was in, without a word."""
        cpus = kernel_cpus(text)
        if cpus - self.cpus.keys():
            self._refuse("Can only assign online CPUs")
        if not group and any(not its and cpu not in cpus for cpu, its in self.cpus.items()):
            self._refuse("Can't drop CPUs from default group")
        self.cpus = {cpu: group if cpu in cpus else "" if its == group else its for cpu, its in self.cpus.items()}
        self._done(f"{group}/cpus_list")

    def add_group(self, name, schemata, cpus=""):
        """As someone else would."""
        self.mkdir(name)
        self.write_schemata(name, schemata)
        self.write_cpus(name, cpus)

    def start_guest(self, domain):
        """Start a domain as libvirt does: each share gets the smallest run that fits, of the ways that no group has."""
        domain.create()
        for vcpus, shares in re.findall(r"(?s)<cachetune vcpus='([^']+)'.*?>(.*?)</cachetune>", domain.XMLDesc()):
            masks = dict(self.groups[""])
            for cache, size, unit in re.findall(r"id='(\d+)'.*size='(\d+)' unit='(\w+)'", shares):
                count = int(size) * (1024 if unit == "MiB" else 1) // WAY_KIB
                is_held = [any(its[int(cache)] >> way & 1 for its in self.groups.values()) for way in range(self.ways)]
                runs = re.finditer(f"0{{{count},}}", "".join(str(int(one)) for one in is_held))
                best = min(runs, key=lambda run: len(run[0]), default=None)
                assert best, "Not enough room for allocation"
                masks[int(cache)] = (2**count - 1) << best.start()
            name = f"qemu-{domain.ID()}-{domain.name().replace('_', '')}-vcpus_{vcpus}"
            self.add_group(name, "L3:" + ";".join(f"{cache}={mask:x}" for cache, mask in masks.items()))
