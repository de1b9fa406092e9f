"""A made-up machine in a folder: its /proc, /sys, /etc and /boot, and stand-ins for its commands."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

ORDINARY, REALTIME = "6.1.0-9-amd64", "6.1.0-9-rt-amd64"
_RT = r"[-+]rt|-realtime"
CPU = "sys/devices/system/cpu"
COMMANDS = "systemctl update-grub apt-get dpkg dpkg-query dkms swapon swapoff chrt cyclictest reboot tuned-adm modprobe"
LAUNCHER = """#!{python} -IS
import sys
sys.path.insert(0, {tests!r})
from fake.commands import main
main({root!r}, {name!r}, sys.argv[1:])
"""
IRQBALANCE = """[Service]
EnvironmentFile=-/usr/lib/irqbalance/defaults.env
EnvironmentFile=-/etc/default/irqbalance
ExecStart=/usr/sbin/irqbalance --foreground $IRQBALANCE_ARGS
"""
FSTAB = "# root\nUUID=1 / ext4 defaults 0 1\n/swap2 none swap sw 0 0\n//nas/swap /mnt/swap cifs password=hush 0 0"
SWAPS = "Filename\tType\tSize\tUsed\tPriority\n"
IRQS = {0: "timer", 24: "virtio0-config", 52: "nvme0q3", 61: "lan7-rx-0", 62: "lan7-rx-1", 70: "lan1", 71: "lan10"}
SYSCTLS = {
    "kernel/sched_rt_runtime_us": 950000,
    "kernel/watchdog": 1,
    "kernel/nmi_watchdog": 1,
    "kernel/timer_migration": 1,
    "kernel/hung_task_timeout_secs": 120,
    "kernel/panic": 0,
    "vm/stat_interval": 1,
    "vm/overcommit_memory": 0,
}


def mask(cpus):
    digits = f"{sum(1 << cpu for cpu in cpus):x}"
    return ",".join(reversed([digits[max(end - 8, 0) : end] for end in range(len(digits), 0, -8)]))


class FakeMachine:
    def __init__(self, root):
        if not root or not os.path.isabs(root) or Path(root).resolve() == Path("/"):
            raise ValueError(f"{root!r} is no fixture root")
        self.root = Path(root)

    def __getitem__(self, path):
        return (self.root / path).read_text().strip()

    def __setitem__(self, path, value):
        self.write(path, f"{value}\n")

    def __contains__(self, path):
        return os.path.lexists(self.root / path)

    def __delitem__(self, path):
        (shutil.rmtree if (self.root / path).is_dir() else os.unlink)(self.root / path)

    def write(self, path, text):
        assert not path.startswith("/")
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def link(self, path, target):
        """Relative, as every link in a fixture is."""
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(os.path.relpath(self.root / target, (self.root / path).parent.resolve()))

    @property
    def state(self):
        return json.loads(self["stubs/state.json"])

    def update(self, **changes):
        """In one step, since a benchmark's hosts share a folder."""
        draft = f"stubs/state.{os.urandom(8).hex()}"
        self[draft] = json.dumps({**self.state, **changes})
        (self.root / draft).replace(self.root / "stubs/state.json")

    def calls(self, start=""):
        lines = self["stubs/calls.log"].splitlines() if "stubs/calls.log" in self else []
        return [line for line in lines if line.startswith(start)]

    def snapshot(self, *ignored):
        paths = (
            path
            for path in self.root.rglob("*")
            if not str(path.relative_to(self.root)).startswith(("stubs", "run", *ignored))
        )
        return {str(path.relative_to(self.root)): path.read_bytes() if path.is_file() else None for path in paths}

    def create(self, cpus=8, threads=1, nodes=1, irqs=IRQS, realtime=False, real=()):
        """`real` names the commands to take from the surrounding container, whose /etc and /boot are then linked in."""
        state = {"cpus": cpus, "irqs": irqs, "units": {}, "packages": {}, "real": list(real), "cyclictest": {}}
        self["stubs/state.json"] = json.dumps(state)
        for folder in ("etc", "boot", "var", "usr", "lib") if real else ():
            (self.root / folder).symlink_to(f"/{folder}")
        for name in {*COMMANDS.split(), *real}:
            self.add_command(name, name in real)
        self._topology(cpus, threads, nodes)
        for folder in (
            "run/systemd/system",
            "etc/systemd/system",
            "etc/sysctl.d",
            "var/lib",
            "usr/local/lib",
            "boot/grub",
        ):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        self["etc/fstab"] = FSTAB
        self.write("dev/null", "")
        if not real:
            self["etc/os-release"] = "ID=debian"
            self["etc/default/grub"] = 'GRUB_DEFAULT=0\nGRUB_CMDLINE_LINUX_DEFAULT="quiet"\nGRUB_CMDLINE_LINUX=""'
            self["etc/default/irqbalance"] = "#IRQBALANCE_ARGS="
            self.add_unit("irqbalance.service", IRQBALANCE)
            self.add_unit("swap.target", state="static")
        for release in (ORDINARY, REALTIME) if realtime else (ORDINARY,):
            self.add_kernel(release)
        self.command("update-grub")
        self.boot()
        del self["stubs/calls.log"]
        return self

    def add_command(self, name, real=False):
        if real:
            self.link(f"stubs/{name}", shutil.which(name))
        else:
            tests = str(Path(__file__).parents[1])
            self[f"stubs/{name}"] = LAUNCHER.format(
                python=os.path.realpath(sys.executable), tests=tests, root=str(self.root), name=name
            )
            (self.root / "stubs" / name).chmod(0o755)

    def command(self, name, *arguments):
        import subprocess  # noqa: PLC0415 - the stand-ins import this file, and must start quickly

        from .commands import run  # noqa: PLC0415

        if name in self.state["real"]:
            self["stubs/calls.log"] = name
            return subprocess.run([name, *arguments], check=True, capture_output=True)
        return run(self, name, list(arguments))

    def add_unit(self, name, text="", state="enabled"):
        self[f"usr/lib/systemd/system/{name}"] = text
        self.update(units={**self.state["units"], name: [state, True]})

    def add_kernel(self, release):
        self[f"boot/vmlinuz-{release}"] = self[f"boot/initrd.img-{release}"] = "kernel"
        self[f"boot/config-{release}"] = "CONFIG_PREEMPT_RT=y" if re.search(_RT, release) else "CONFIG_PREEMPT=y"
        self.update(packages={**self.state["packages"], f"linux-image-{release}": "installed"})

    def add_modules(self, release, names):
        path = f"usr/lib/modules/{release}/modules.dep"
        listed = self[path].splitlines() if (self.root / path).exists() else []
        self[path] = "\n".join(dict.fromkeys([*listed, *(f"kernel/{name}.ko.xz:" for name in names)]))

    def add_device(self, link, driver):
        """A PCI device whose driver is a loaded module. `link` is its place under sys/class."""
        folder = f"sys/devices/pci0000:00/{driver}.0"
        self[f"sys/module/{driver}/initstate"] = "live"
        self[f"{folder}/{link}/uevent"] = ""
        self.link(f"{folder}/driver/module", f"sys/module/{driver}")
        self.link(f"{folder}/{link}/device", folder)
        self.link(f"sys/class/{link}", f"{folder}/{link}")

    def _topology(self, cpus, threads, nodes):
        cores = cpus // threads
        self[f"{CPU}/online"] = self[f"{CPU}/present"] = f"0-{cpus - 1}"
        self["proc/cpuinfo"] = (
            "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: "
            "6\nflags\t\t: vmx constant_tsc nonstop_tsc pdpe1gb"
        )
        self["proc/meminfo"] = f"MemTotal: {nodes * 16 * 2**20} kB\nMemAvailable: {nodes * 12 * 2**20} kB"
        for cpu in range(cpus):
            self[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = ",".join(map(str, range(cpu % cores, cpus, cores)))
        for node in range(nodes):
            members = [cpu for cpu in range(cpus) if cpu % cores * nodes // cores == node]
            self[f"sys/devices/system/node/node{node}/cpulist"] = ",".join(map(str, members))
            self[f"sys/devices/system/node/node{node}/meminfo"] = f"Node {node} MemTotal: {16 * 2**20} kB"

    def entries(self):
        """Each kernel line of grub.cfg, by its entry's id."""
        found = re.findall(r"menuentry .*'(gnulinux-[^']+)' \{\n(?:.*\n)*?\s*linux\s+(.*)", self["boot/grub/grub.cfg"])
        return {name: line.strip() for name, line in found}

    def default_line(self):
        entries, chosen = self.entries(), re.findall(r'set default="([^$].*)"', self["boot/grub/grub.cfg"])[-1]
        return entries.get(chosen.split(">")[-1], next(iter(entries.values())))

    @property
    def loader(self):
        from .loaders import LOADERS  # noqa: PLC0415

        return LOADERS[self.state.get("loader", "grub")]

    def use_loader(self, name, line=None):
        """For "grub", this adds what a trial boot needs."""
        from .loaders import LINE  # noqa: PLC0415

        self.update(loader=name)
        if name != "grub":
            for path in ("boot/grub", "etc/default/grub", "stubs/update-grub"):
                del self[path]
        self.loader.install(self, line or LINE)
        self.boot()

    def next_line(self, booting=False):
        """The kernel and the arguments of the next boot."""
        return self.loader.next_line(self, booting)

    def install_kernel(self, release):
        self.add_kernel(release)
        self.loader.kernel_added(self, release)

    def boot(self):
        """Start the default entry: the kernel forgets every knob."""
        import shlex  # noqa: PLC0415

        image, *arguments = shlex.split(self.next_line(booting=True))
        release, cpus = image.partition("-")[2], range(self.state["cpus"])
        listed = {word.partition("=")[0]: re.sub(r".*[a-z][=,]", "", word) for word in reversed(arguments)}
        self["proc/cmdline"] = " ".join(
            [*[image] * image.startswith("BOOT_IMAGE="), *(f'"{word}"' if " " in word else word for word in arguments)]
        )
        self["proc/sys/kernel/osrelease"] = release
        self["proc/sys/kernel/version"] = (
            "#1 SMP PREEMPT_RT Debian" if re.search(_RT, release) else "#1 SMP PREEMPT_DYNAMIC Debian"
        )
        self[f"{CPU}/isolated"], self[f"{CPU}/nohz_full"] = (
            "" if f"isolcpus=managed_irq,{listed.get('isolcpus')}" in arguments else listed.get("isolcpus", ""),
            listed.get("nohz_full", "(null)"),
        )
        for name, value in SYSCTLS.items():
            self[f"proc/sys/{name}"] = value
        for path in ("proc/irq/default_smp_affinity", "sys/devices/virtual/workqueue/cpumask"):
            self[path] = mask(cpus)
        self["sys/kernel/mm/ksm/run"], self["sys/kernel/mm/ksm/pages_shared"] = 1, 0
        self["sys/kernel/mm/transparent_hugepage/enabled"] = "always"
        self[f"{CPU}/smt/control"], self[f"{CPU}/intel_pstate/no_turbo"] = "on", 0
        swaps = re.findall(r"^(/\S+) none swap", self["etc/fstab"], re.MULTILINE)
        self.write("proc/swaps", SWAPS + "".join(f"{name} file 1024 0 -2\n" for name in swaps))
        for cpu in cpus:
            self[f"{CPU}/cpu{cpu}/cpufreq/scaling_governor"] = "powersave"
            self[f"{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"] = 0
            self.add_thread(5_000_000 + 2 * cpu, f"ksoftirqd/{cpu}", cpu)
            self.add_thread(5_000_001 + 2 * cpu, f"rcuc/{cpu}", cpu, priority=1)
        for node in self.root.glob("sys/devices/system/node/node*"):
            for size in (2048, 1048576):
                self[f"{node.relative_to(self.root)}/hugepages/hugepages-{size}kB/nr_hugepages"] = 0
        self["sys/kernel/tracing/tracing_cpumask"], self["sys/kernel/tracing/current_tracer"] = mask(cpus), "nop"
        self.set_irqs(self.state["irqs"])
        for folder in ("run/quietcore", "sys/fs/cgroup/system.slice/system-quietcore.slice"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        self["proc/sys/kernel/random/boot_id"] = "-".join(os.urandom(size).hex() for size in (4, 2, 2, 2, 6))

    def add_thread(self, number, name, cpu, priority=0, kernel=True, state="S", switches=(0, 0)):
        """Numbers above four million are beyond any real process id."""
        assert number > 4_194_304
        fields = ["0"] * 50
        fields[0], fields[6], fields[36:39] = (
            state,
            str(0x200000 * kernel),
            map(str, (cpu, priority, int(priority > 0))),
        )
        for folder in (f"proc/{number}", f"proc/{number}/task/{number}"):
            self[f"{folder}/stat"] = f"{number} ({name}) {' '.join(fields)}"
        if not kernel or any(switches):
            counts = "voluntary_ctxt_switches:\t{}\nnonvoluntary_ctxt_switches:\t{}".format(*switches)
            self[f"{folder}/status"] = self[f"proc/{number}/status"] = f"Cpus_allowed_list:\t{cpu}\n{counts}"

    def priority(self, name):
        stat = next(text for path in self.root.glob("proc/*/stat") if f"({name})" in (text := path.read_text()))
        return int(stat.rpartition(") ")[2].split()[37])

    def set_irqs(self, irqs, counts=None):
        """Those that are new, or all after a boot, start on every CPU."""
        cpus, rows = range(self.state["cpus"]), []
        for folder in self.root.glob("proc/irq/[0-9]*"):
            if counts is None and int(folder.name) not in map(int, irqs):
                shutil.rmtree(folder)
        for number, name in irqs.items():
            if counts is None:
                self[f"proc/irq/{number}/smp_affinity_list"] = f"0-{cpus[-1]}"
            hits = (counts or {}).get(int(number), {})
            rows.append(
                f"{number:>4}: {''.join(f'{hits.get(cpu, 0):>10} ' for cpu in cpus)} PCI-MSI {number}-edge      {name}"
            )
        self["proc/interrupts"] = "\n".join(["    " + "".join(f"CPU{cpu:<8}" for cpu in cpus), *rows])
