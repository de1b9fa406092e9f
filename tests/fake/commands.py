"""Stand-ins for a fake machine's commands. Each takes the machine and its arguments, and returns its output."""

import fnmatch
import json
import re
import sys
import time

from . import kubelet
from .kubelet import journalctl  # noqa: F401 - found by name
from .loaders import (  # noqa: F401 - found by name
    fw_printenv,
    fw_setenv,
    grub2_editenv,
    grub_editenv,
    linux_version,
    sync,
    u_boot_update,
)
from .machine import REALTIME, FakeMachine
from .network import ethtool, nft, tc  # noqa: F401 - found by name
from .sriov import ip  # noqa: F401 - found by name

RPM_VERSION = "5.14.0-427.el9_4.x86_64"
KERNEL_OF = {
    "linux-image-rt-amd64": REALTIME,
    "linux-image-rt-arm64": "6.1.0-9-rt-arm64",
    "linux-image-rpi-v8-rt": "6.12.9+rpt-rpi-v8-rt",
    "ubuntu-realtime": "6.8.1-3-realtime",
    "linux-raspi-realtime": "6.8.0-2-raspi-realtime",
}


class FailedError(Exception):
    pass


def systemctl(machine, arguments):
    verb, *names = (word for word in arguments if not word.startswith("-"))
    units = machine.state["units"]
    kubelet_unit = machine.state.get("kubelet", {}).get("unit")
    if names == [kubelet_unit]:
        return kubelet.systemctl(machine, verb)
    if verb == "set-property" and not names[0].startswith("system-"):
        machine[f"sys/fs/cgroup/{names[0]}/cpuset.cpus"] = names[1].partition("=")[2]
        return ""
    if verb == "show" and "ControlGroup" in arguments[1]:
        known = {"LoadState": "not-found", **machine.state.get("services", {}).get(names[0], {})}
        return "".join(f"{key}={value}\n" for key, value in known.items())
    if verb == "is-system-running":
        return machine.state.get("system", "running")
    if verb == "start" and names[0] in machine.state.get("broken_units", ()):
        raise FailedError(f"Job for {names[0]} failed.")
    if verb == "try-restart" and names[0] in (services := machine.state.get("services", {})):
        services[names[0]]["InvocationID"] += "+"
        machine.update(services=services)
    if (verb, names) == ("stop", ["quietcore-trial.timer"]):
        machine.update(timer_stops=[*machine.state.get("timer_stops", []), time.time()])
    if verb == "set-property":
        # As Linux 6.1 does, when the first cpuset appears.
        machine[f"sys/fs/cgroup/system.slice/{names[0]}/cpuset.cpus"] = names[1].partition("=")[2]
        for path in machine.root.glob("proc/*/task/*/status"):
            path.write_text("Cpus_allowed_list:\t0-7\n")
        return ""
    if verb == "show":
        shown = []
        for name in names:
            state, active = units.get(name, ["disabled", False])
            state = "masked" if (machine.root / "etc/systemd/system" / name).is_symlink() else state
            own = f"ActiveState={'active' if active else 'inactive'}\nUnitFileState={state}\n"
            shown.append(kubelet.systemctl(machine, verb) if name == kubelet_unit else own)
        return "\n".join(shown)
    for name in names:
        unit, link = units.setdefault(name, ["disabled", False]), machine.root / "etc/systemd/system" / name
        if verb == "mask":
            machine.link(f"etc/systemd/system/{name}", "dev/null")
        elif verb == "unmask":
            link.unlink()
        elif verb in ("enable", "disable"):
            unit[0] = f"{verb}d"
        elif verb in ("start", "stop"):
            unit[1] = verb == "start"
    if names:
        machine.update(units=units)
    return ""


def update_grub(machine, _arguments):
    """The variables come from a real shell, as in grub-mkconfig."""
    import subprocess  # noqa: PLC0415

    script = """set -e; for f in etc/default/grub etc/default/grub.d/*.cfg; do [ ! -e "$f" ] || . "./$f"; done
        printf '%s\\0' "${GRUB_DEFAULT-0}" "$GRUB_CMDLINE_LINUX" "$GRUB_CMDLINE_LINUX_DEFAULT" """
    done = subprocess.run(["sh", "-c", script], cwd=machine.root, capture_output=True, text=True, check=False)
    if done.returncode:
        raise FailedError(done.stderr)
    default, always, normally, _end = done.stdout.split("\0")
    releases = [path.name.partition("-")[2] for path in machine.root.glob("boot/vmlinuz-*")]
    releases.sort(key=lambda release: (list(map(int, re.findall(r"\d+", release))), release), reverse=True)

    def entry(name, release, extra):
        return (
            f"menuentry 'Linux' $menuentry_id_option 'gnulinux-{name}-1' "
            f"{{\n\tlinux /boot/vmlinuz-{release} root=UUID=1 ro {always} {extra}\n}}\n"
        )

    advanced = "".join(
        entry(f"{one}-advanced", one, normally) + entry(f"{one}-recovery", one, "single") for one in releases
    )
    machine["boot/grub/grub.cfg"] = (
        f'set default="${{next_entry}}"\nset default="{default}"\nfunction load_video {{\n}}\n'
        f"{entry('simple', releases[0], normally)}submenu 'Advanced' "
        f"$menuentry_id_option 'gnulinux-advanced-1' {{\n{advanced}}}"
    ) + "\nsource $prefix/custom.cfg" * machine.state.get("custom", False)
    return ""


def dpkg_query(machine, arguments):
    patterns = arguments[arguments.index("--") + 1 :]
    packages = machine.state["packages"].items()
    return "".join(
        f"{name} {state}\n" for name, state in packages if any(fnmatch.fnmatch(name, one) for one in patterns)
    )


def _unpack_modules(machine, package):
    """The state's "offered" has the packages of further drivers, each with its kernel and its modules."""
    if offer := machine.state.get("offered", {}).get(package):
        machine.add_modules(*offer)


def apt_cache(machine, arguments):
    return f"Package: {arguments[-1]}\nFilename: pool/x.deb\n" * (arguments[-1] in machine.state.get("offered", {}))


def kernel_install(machine, arguments):
    machine[f"boot/initramfs-{arguments[1]}.img"] = "initrd"
    return ""


def run_parts(machine, arguments):
    if not machine.state.get("boot_is_full"):
        machine[f"boot/initrd.img-{arguments[1].partition('=')[2]}"] = "initrd"
    return ""


def subscription_manager(machine, arguments):
    machine["etc/yum.repos.d/redhat.repo"] = re.sub(
        rf"(?s)(\[{arguments[1].partition('=')[2]}\].*?enabled = ).",
        rf"\g<1>{int('--enable' in arguments[1])}",
        machine["etc/yum.repos.d/redhat.repo"],
    )
    return ""


def apt_get(machine, arguments):
    if "install" not in arguments or "--download-only" in arguments:
        return ""
    for given in arguments[arguments.index("--") + 1 :]:
        name = given.rpartition("/")[2].partition("_")[0]
        if name.startswith("linux-image-") or name in KERNEL_OF:
            machine.install_kernel(KERNEL_OF.get(name, name.removeprefix("linux-image-")))
        _unpack_modules(machine, name)
        machine.update(packages={**machine.state["packages"], name: "installed"})
    return ""


def dpkg(machine, arguments):
    for name in arguments[arguments.index("--") + 1 :] if "--purge" in arguments else ():
        machine.update(packages={other: state for other, state in machine.state["packages"].items() if other != name})
        # The state's "owners" names the package of each file in /boot that is not linux-image's.
        owners = machine.state.get("owners", {})
        for path in machine.root.glob("boot/*-*"):
            if owners.get(path.name, f"linux-image-{path.name.partition('-')[2]}") == name:
                path.unlink()
        (machine.root / f"boot/initramfs-{name.removeprefix('linux-image-')}.img").unlink(missing_ok=True)
        for path in machine.root.glob(f"boot/efi/loader/entries/7a-{name.removeprefix('linux-image-')}.conf"):
            path.unlink()
        for generator in ("update-grub", "u-boot-update"):
            if f"stubs/{generator}" in machine:
                machine.command(generator)
    return ""


def dnf(machine, arguments):
    if "repoquery" in arguments:
        is_hidden = "-kvm-" in arguments[-1] and "nfv" not in arguments[1]
        return arguments[-1] * (arguments[-1] in machine.state.get("offered", {}) and not is_hidden)
    for name in arguments:
        _unpack_modules(machine, name)
        if name.startswith(("libvirt-", "python3-", "qemu-")):
            machine.update(rpms=[*machine.state["rpms"], f"{name}-1.0-1.el9.x86_64"])
    if "kernel-rt" in arguments:
        if f"--enablerepo={machine.state['repository']}" not in arguments:
            raise FailedError("Error: Unable to find a match: kernel-rt")
        machine.install_kernel(f"{RPM_VERSION}+rt")
        machine.update(rpms=[*machine.state["rpms"], f"kernel-rt-{RPM_VERSION}", f"kernel-rt-core-{RPM_VERSION}"])
    return ""


def rpm(machine, arguments):
    names, installed = arguments[arguments.index("--") + 1 :], machine.state["rpms"]
    if "--erase" in arguments:
        machine.update(rpms=[name for name in installed if name not in names])
        for path in [*machine.root.glob(f"boot/**/*-{RPM_VERSION}+rt*")]:
            path.unlink()
    return "".join(
        f"{one}\n" for one in installed if any(fnmatch.fnmatch(one.rsplit("-", 2)[0], name) for name in names)
    )


def pro(machine, arguments):
    """After the Ubuntu Pro client's manual."""
    state = machine.state["pro"]
    if arguments[0] == "api":
        attributes = {
            "is_attached": state["attached"],
            "enabled_services": [{"name": one} for one in state["services"]],
            "services": [{"name": "realtime-kernel", "incompatible_with": [{"name": "a-future-one"}]}],
        }
        return json.dumps({"data": {"attributes": attributes}, "result": "success"})
    if arguments[0] == "attach":
        with open(arguments[-1]) as file:
            if (token := json.load(file)["token"]) != state["token"]:
                raise FailedError(f"Invalid token {token}")
        state["attached"] = True
    elif not state["attached"]:
        raise FailedError("This machine is not attached to an Ubuntu Pro subscription.")
    else:
        state["services"] = arguments[1:2] if arguments[0] == "enable" else []
    machine.update(pro=state)
    return ""


def dkms(machine, arguments):
    return "".join(f"{name}/1.0, {arguments[-1]}, x86_64: installed\n" for name in machine.state.get("dkms_builds", []))


def swapoff(machine, arguments):
    machine["proc/swaps"] = "\n".join(
        line for line in machine["proc/swaps"].splitlines() if line.split()[0] != arguments[-1]
    )
    return ""


def swapon(machine, arguments):
    machine["proc/swaps"] += f"\n{arguments[-1]} file 1024 0 -2"
    return ""


def chrt(machine, arguments):
    priority, number = map(int, arguments[-2:])
    name, fields = re.fullmatch(r"\d+ \((.*)\) (.*)", machine[f"proc/{number}/stat"]).groups()
    machine.add_thread(number, name, int(fields.split()[36]), priority)
    return ""


def taskset(machine, arguments):
    machine[f"proc/{arguments[-1]}/task/{arguments[-1]}/status"] = f"Cpus_allowed_list:\t{arguments[-2]}"
    return ""


def rmmod(machine, arguments):
    del machine[f"sys/module/{arguments[-1]}"]
    for holder in machine.root.glob(f"sys/module/*/holders/{arguments[-1]}"):
        holder.unlink()
    return ""


def modprobe(machine, arguments):
    """As in kmod, --remove also unloads each module that only this one has held."""
    if "--remove" in arguments:
        needed = [holder.parent for holder in machine.root.glob(f"sys/module/*/holders/{arguments[-1]}")]
        rmmod(machine, arguments)
        for holders in (one for one in needed if not any(one.iterdir())):
            rmmod(machine, [holders.parent.name])
    else:
        machine[f"sys/module/{arguments[-1]}/initstate"] = "live"
    return ""


def udevadm(machine, _arguments):
    if "sys/module/ptp_kvm" in machine and "host_clock_ns" in machine.state:
        machine["dev/ptp_kvm"] = machine.state["host_clock_ns"]
    return ""


def chronyc(machine, _arguments):
    """A clock that is being slewed is right at the next look."""
    left = machine.state.get("chrony_slewing_ns", 0)
    machine.update(chrony_slewing_ns=0)
    return f"484F5354,{machine.state.get('chrony_source', 'HOST')},1,1798614152.1,{left / 1e9:.9f},0.0\n"


def tuned_adm(machine, arguments):
    machine["etc/tuned/active_profile"] = " ".join(arguments[1:])
    return ""


def reboot(machine, _arguments):
    """A machine that is told to get lost keeps its boot id for ever."""
    import subprocess  # noqa: PLC0415

    if not machine.state.get("lost"):
        machine.update(reboots=[*machine.state.get("reboots", []), time.time()])
        machine.boot()
        if "etc/systemd/system/quietcore.service" in machine:
            start = re.search(r"ExecStart=(.*)", machine["etc/systemd/system/quietcore.service"])[1]
            subprocess.run(start.split(), check=True, capture_output=True)
    return ""


def cyclictest(machine, arguments):
    """The state's "cyclictest" entry scripts it: maxima by CPU, and ways to go wrong."""
    script = machine.state["cyclictest"]
    if arguments == ["--help"] or script.get("prints_help"):
        return "cyclictest V 2.40\nUsage:\n" + script.get("options", "--json --mainaffinity --default-system")
    options = dict(word.removeprefix("--").partition("=")[::2] for word in arguments)
    spans = [list(map(int, span.split("-"))) for span in options["affinity"].split(",")]
    cpus = script.get("cpus") or [cpu for span in spans for cpu in range(span[0], span[-1] + 1)]
    print(script.get("stderr", "WARN: not setting cpu_dma_latency from cyclictest"), file=sys.stderr)
    if script.get("fails"):
        raise FailedError("")
    for path, text in script.get("meanwhile", {}).items():
        machine[path] = text
    time.sleep(script.get("seconds", int(options["duration"])))
    cycles = script.get("cycles", int(options["duration"]) * 10**6 // int(options["interval"]))
    # Other maxima hold while a knob has a certain value.
    knob, value, other_maxima = script.get("maxima_with", (None, None, None))
    by_cpu = other_maxima if knob and machine[knob] == value else script.get("maxima", {})
    maxima = [by_cpu.get(str(cpu), 9) for cpu in cpus]
    if "json" not in options:
        columns = {
            "Total": [cycles] * len(cpus),
            "Min Latencies": [2] * len(cpus),
            "Avg Latencies": [3] * len(cpus),
            "Max Latencies": maxima,
        }
        return "".join(f"# {name}: {' '.join(f'{value:05}' for value in values)}\n" for name, values in columns.items())
    threads = {
        str(index): {
            "histogram": {"3": max(cycles - 1, 0), **({str(worst): 1} if worst < int(options["histogram"]) else {})},
            **{"cycles": cycles, "min": 3, "max": worst, "avg": 3.01, "cpu": cpu, "node": 0},
        }
        for index, (cpu, worst) in enumerate(zip(cpus, maxima))
    }
    with open(options["json"], "w") as file:
        file.write(
            json.dumps({"num_threads": len(cpus), "resolution_in_ns": 0, "thread": threads}, indent=1)[
                : script.get("cut")
            ]
        )
    return ""


def run(machine, name, arguments):
    with open(machine.root / "stubs/calls.log", "a") as log:
        log.write(f"{name} {' '.join(arguments)}\n")
    return globals()[name.replace("-", "_")](machine, arguments)


def main(root, name, arguments):
    try:
        print(run(FakeMachine(root), name, arguments), end="")
    except FailedError as error:
        sys.exit(str(error) or 1)
