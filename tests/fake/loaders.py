"""Boot loaders other than plain GRUB for a fake machine: their files, their tools, and what they would boot.

The readers follow the loaders' own manuals and sources, and share no code with the collection.
"""

import fnmatch
import json
import os
import re
import shlex
from pathlib import Path

LINE = "root=/dev/vda1 ro console=ttyS0,115200 console=tty1"
TREE = "sys/firmware/devicetree/base"
ENTRIES = "boot/loader/entries"


def releases(machine):
    found = [path.name.partition("-")[2] for path in machine.root.glob("boot/vmlinuz-*")]
    return sorted(found, key=lambda release: (list(map(int, re.findall(r"\d+", release))), release), reverse=True)


def grub_variables(path):
    return dict(re.findall(r"^(\w+)=(.*)", Path(path).read_text(), re.MULTILINE)) if os.path.exists(path) else {}


def grub_editenv(_machine, arguments):
    path, verb, *words = arguments
    variables = grub_variables(path)
    for name, _equals, value in (word.partition("=") for word in words):
        variables.update({name: value}) if verb == "set" else variables.pop(name, None)
    text = "# GRUB Environment Block\n" + "".join(f"{name}={value}\n" for name, value in variables.items())
    Path(path).write_text(text.ljust(1024, "#"))
    return ""


grub2_editenv = grub_editenv


def _custom(machine, folder, booting):
    """The line that custom.cfg picks, if it does. The trial scenario has the real GRUB run it."""
    if f"{folder}/custom.cfg" not in machine or "default=quietcore-known" not in machine[f"{folder}/custom.cfg"]:
        return None
    on_esp = re.search(r"--set=quietcore_esp (\S+);", machine[f"{folder}/custom.cfg"])
    path = machine.root / (f"boot/efi{on_esp[1]}" if on_esp else f"{folder}/grubenv")
    name = "trial" if grub_variables(path).get("quietcore_trial") else "known"
    if booting and name == "trial":
        grub_editenv(machine, [path, "set", "quietcore_trial="])
    return re.search(rf"--id quietcore-{name} .*?linux\s+([^\n]*)", machine[f"{folder}/custom.cfg"], re.DOTALL)[1]


def _keys(path):
    keys = {}
    for key, value in re.findall(r"^(\S+)[ \t]+(.*?)\s*$", path.read_text(), re.MULTILINE):
        keys[key] = f"{keys[key]} {value}" if key in keys else value
    return keys


class Grub:
    def install(self, machine, _line):
        machine.add_command("grub-editenv")
        machine.update(custom=True)
        machine.command("update-grub")
        grub_editenv(machine, [machine.root / "boot/grub/grubenv", "set"])

    def next_line(self, machine, booting):
        return "BOOT_IMAGE=" + (_custom(machine, "boot/grub", booting) or machine.default_line())

    def kernel_added(self, machine, _release):
        machine.command("update-grub")


class Bls:
    """As RHEL 9 has it. The default is found as `grubby --default-kernel` does."""

    def install(self, machine, line):
        machine.add_command("grub2-editenv")
        machine["etc/default/grub"] = f'GRUB_DEFAULT=saved\nGRUB_CMDLINE_LINUX="{line}"\nGRUB_ENABLE_BLSCFG=true'
        machine["etc/sysconfig/kernel"] = "# Make new kernels the default\nUPDATEDEFAULT=yes\nDEFAULTKERNEL=kernel-core"
        machine["boot/grub2/grub.cfg"] = 'set default="${saved_entry}"\nblscfg\nsource $prefix/custom.cfg'
        machine[f"{ENTRIES}/7a-0-rescue.conf"] = f"version 0-rescue-7a\nlinux /vmlinuz-0-rescue-7a\noptions {line}"
        machine["proc/cmdline"] = line
        for release in reversed(releases(machine)):
            self.kernel_added(machine, release)

    def options(self, machine):
        return machine["etc/kernel/cmdline" if "etc/kernel/cmdline" in machine else "proc/cmdline"]

    def kernel_added(self, machine, release):
        machine[f"boot/initramfs-{release}.img"] = "initrd"
        machine[f"{ENTRIES}/7a-{release}.conf"] = (
            f"title Linux ({release})\nversion {release}\nlinux /vmlinuz-{release}\n"
            f"initrd /initramfs-{release}.img $tuned_initrd\noptions {self.options(machine)} $tuned_params"
        )
        if "UPDATEDEFAULT=yes" in machine["etc/sysconfig/kernel"] and "rt" not in release:
            grub_editenv(machine, [machine.root / "boot/grub2/grubenv", "set", f"saved_entry=7a-{release}"])

    def next_line(self, machine, booting):
        variables = grub_variables(machine.root / "boot/grub2/grubenv")
        # GRUB takes its first entry where the saved one is gone.
        names = (variables["saved_entry"], *(f"7a-{release}" for release in releases(machine)))
        keys = _keys(next(path for name in names if (path := machine.root / ENTRIES / f"{name}.conf").exists()))
        line = _custom(machine, "boot/grub2", booting) or f"{keys['linux']} {keys['options']}"
        return "BOOT_IMAGE=" + re.sub(r"\$(\w+)", lambda name: variables.get(name[1], ""), line)


class Kernelopts(Bls):
    """As RHEL 8 has it."""

    def install(self, machine, line):
        super().install(machine, line)
        grub_editenv(machine, [machine.root / "boot/grub2/grubenv", "set", f"kernelopts={line}"])

    def options(self, _machine):
        return "$kernelopts"


class SystemdBoot:
    def install(self, machine, line):
        machine["sys/firmware/efi/fw_platform_size"] = 64
        machine["boot/efi/EFI/systemd/systemd-bootx64.efi"] = "loader"
        machine["boot/efi/loader/loader.conf"] = "#timeout 3\n#console-mode keep"
        machine["proc/cmdline"] = line
        for release in releases(machine):
            self.kernel_added(machine, release)

    def kernel_added(self, machine, release):
        machine[f"boot/efi/loader/entries/7a-{release}.conf"] = (
            f"# By kernel-install\ntitle      Linux\nversion    {release}\nsort-key   debian\n"
            f"options    {Bls().options(machine)}\nlinux      /7a/vmlinuz-{release}"
        )

    def next_line(self, machine, booting):
        order = releases(machine)
        paths = sorted(machine.root.glob("boot/efi/loader/entries/*.conf"), reverse=True)
        paths.sort(key=lambda path: ("+0-" in path.name, [*order, None].index(_keys(path).get("version"))))
        pattern = ["*", *re.findall(r"^default (\S+)", machine["boot/efi/loader/loader.conf"], re.MULTILINE)][-1]
        path = next((path for path in paths if fnmatch.fnmatch(path.name, pattern)), paths[0])
        keys = _keys(path)
        if booting and "+1" in path.name:
            path.rename(str(path).replace("+1", "+0-1"))
        return f"{keys['linux']} {keys['options']}"


def add_watchdog(machine, release):
    """Make it a machine with systemd-boot, dracut and a free watchdog, whose driver is a module of that kernel."""
    machine.use_loader("systemd-boot")
    for entry in machine.root.glob("boot/efi/loader/entries/*.conf"):
        entry.write_text(entry.read_text() + "initrd /7a/initrd\n")
    machine.add_command("dracut")
    machine.add_device("watchdog/watchdog0", "acme_wdt")
    machine["sys/class/watchdog/watchdog0/state"] = "inactive"
    machine.add_modules(release, ["acme_wdt"])
    machine[f"usr/lib/modules/{release}/kernel/acme_wdt.ko.xz"] = "driver"


class Board:
    model = "Acme board"

    def install(self, machine, _line):
        machine[f"{TREE}/model"] = self.model + "\0"
        machine["proc/cpuinfo"] = "processor\t: 0\nFeatures\t: fp asimd\nCPU architecture: 8"

    def kernel_added(self, machine, release):
        pass


def _counted_environment(machine, booting):
    """The variables of this boot, once U-Boot's boot count has had its say."""
    variables = json.loads(machine["dev/u-boot-env"]) if "dev/u-boot-env" in machine else {}
    if variables.get("upgrade_available") == "1":
        count = int(variables["bootcount"]) + 1
        if booting:
            machine["dev/u-boot-env"] = json.dumps({**variables, "bootcount": str(count)})
        if count > int(variables["bootlimit"]):
            _setenv, name, value, _run, _bootcmd = shlex.split(variables["altbootcmd"].replace("'; ", "' "))
            variables[name] = value
    return variables


def add_environment(machine, **variables):
    for command in ("fw_printenv", "fw_setenv", "sync"):
        machine.add_command(command)
    machine["dev/u-boot-env"] = json.dumps(variables)


class Extlinux(Board):
    def install(self, machine, line):
        super().install(machine, line)
        machine["boot/extlinux/extlinux.conf"] = (
            f"# By hand\nDEFAULT main\nLABEL spare\n  LINUX /Image.old\n  APPEND {line}\n"
            f"LABEL main\n  LINUX /vmlinuz-{releases(machine)[0]}\n  # APPEND old\n  APPEND {line}"
        )

    def next_line(self, machine, booting):
        text = machine[
            "boot/" + _counted_environment(machine, booting).get("boot_syslinux_conf", "extlinux/extlinux.conf")
        ]
        default = re.search(r"(?im)^default (\S+)", text)[1]
        kernel, line = re.search(rf"(?ims)^label {default}$.*?linux (\S+).*?^\s*append ([^\n]*)", text).groups()
        assert len(line) < 512, "U-Boot stops at its prompt"
        return f"{kernel} {line}"


def linux_version(machine, arguments):
    return "".join(f"{one} /boot/vmlinuz-{one}\n" for one in releases(machine)) if "--reverse" in arguments else ""


def u_boot_update(machine, _arguments):
    script = """set -e; for f in etc/default/u-boot etc/u-boot-menu/conf.d/*.conf; do
        [ ! -e "$f" ] || eval "$(sed 's,/etc/kernel,etc/kernel,g' "$f")"; done
        printf '%s\\0' "${U_BOOT_DEFAULT:-l0}" "${U_BOOT_ROOT:-root=LABEL=root} ${U_BOOT_PARAMETERS:-ro quiet}" """
    path = {"PATH": f"{machine.root}/stubs:/usr/bin:/bin"}
    import subprocess  # noqa: PLC0415 - the stand-ins must start quickly

    done = subprocess.run(["sh", "-c", script], cwd=machine.root, env=path, capture_output=True, text=True, check=True)
    default, line, _end = done.stdout.split("\0")
    labels = (f"label l{n}\n\tlinux /vmlinuz-{one}\n\tappend {line}\n" for n, one in enumerate(releases(machine)))
    machine["boot/extlinux/extlinux.conf"] = f"## Made by u-boot-update\ndefault {default}\n{''.join(labels)}"
    return ""


class UBootMenu(Extlinux):
    def install(self, machine, line):
        Board.install(self, machine, line)
        machine.add_command("u-boot-update")
        machine.add_command("linux-version")
        machine["etc/default/u-boot"] = f"U_BOOT_PARAMETERS={shlex.quote(line)}"
        machine.command("u-boot-update")

    def kernel_added(self, machine, _release):
        machine.command("u-boot-update")


class RaspberryPi(Board):
    model = "Raspberry Pi 4 Model B Rev 1.4"

    def install(self, machine, line):
        super().install(machine, line)
        machine["boot/cmdline.txt"] = "DO NOT EDIT THIS FILE\n\nIt has moved to /boot/firmware/cmdline.txt"
        machine["boot/firmware/cmdline.txt"], machine["boot/firmware/config.txt"] = line, "arm_64bit=1"

    def next_line(self, machine, booting):
        """It knows no filter but [all], and no include."""
        is_tryboot = "run/systemd/reboot-param" in machine and machine["run/systemd/reboot-param"] == "0 tryboot"
        if is_tryboot and booting:
            del machine["run/systemd/reboot-param"]
        text = machine[f"boot/firmware/{'tryboot' if is_tryboot else 'config'}.txt"]
        config = {"cmdline": "cmdline.txt", "kernel": "kernel8.img", **dict(re.findall(r"(?m)^(\w+)=/?(\S+)", text))}
        line = machine[f"boot/firmware/{config['cmdline']}"].splitlines()[0].replace("serial0", "ttyAMA0")
        image = f"boot/firmware/{config['kernel']}"
        return f"/vmlinuz-{machine[image] if image in machine else releases(machine)[0]} coherent_pool=1M {line}"

    def kernel_added(self, machine, release):
        """As Raspberry Pi OS does with its own kernels."""
        if "-rpi-" in release:
            machine[f"boot/vmlinuz-{release}"] = release
            machine[f"boot/firmware/kernel8{'_rt' * release.endswith('-rt')}.img"] = release


def fw_printenv(machine, _arguments):
    return "".join(f"{name}={value}\n" for name, value in json.loads(machine["dev/u-boot-env"]).items())


def fw_setenv(machine, arguments):
    _dashes, name, *value = arguments
    variables = {**json.loads(machine["dev/u-boot-env"]), name: " ".join(value)}
    machine["dev/u-boot-env"] = json.dumps({key: one for key, one in variables.items() if one or key != name})
    return ""


def sync(_machine, _arguments):
    return ""


class UBootEnv(Board):
    def install(self, machine, line):
        super().install(machine, line)
        setargs = f"mmc rescan; setenv bootargs {line} loglevel=${{loglevel}}; echo booting"
        variables = {"bootcmd": "run setargs_mmc boot_normal", "loglevel": "4", "setargs_mmc": setargs}
        add_environment(machine, **variables, bootargs="stale", boot_normal="bootz")

    def next_line(self, machine, booting):
        variables = _counted_environment(machine, booting)
        line = re.search(r"setenv bootargs ([^;]*)", variables["setargs_mmc"])[1]
        words = shlex.split(re.sub(r"\$\{(\w+)\}", lambda name: variables.get(name[1], ""), line))
        assert len(words) < 15, "U-Boot stops at its prompt"
        return f"/vmlinuz-{releases(machine)[0]} {' '.join(words)}"


LOADERS = {
    "grub": Grub(),
    "bls": Bls(),
    "kernelopts": Kernelopts(),
    "systemd-boot": SystemdBoot(),
    "extlinux": Extlinux(),
    "u-boot-menu": UBootMenu(),
    "raspberry-pi": RaspberryPi(),
    "u-boot-env": UBootEnv(),
}
