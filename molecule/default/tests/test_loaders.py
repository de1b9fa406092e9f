"""The real u-boot-update, fw_setenv and kernel-install, each in a fresh container."""

import json

import pytest
from lab import containers, plays

pytestmark = pytest.mark.xdist_group("loaders")
NAME = containers.LOADER
ISOLATION = "isolcpus=managed_irq,domain,5-7"
VARIABLES = {
    **containers.VARIABLES,
    "rt_revert_confirm": True,
    "rt_boot_trial": False,
}
NEWER = "cd /boot; for name in vmlinuz initrd.img config; do echo kernel > $name-6.1.0-10-amd64; done"
FILES = "find /boot /etc -type f | sort | xargs md5sum"


def sh(script):
    done = containers.execute(NAME, script)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def play(tmp_path):
    containers.start_sleeper(NAME)
    containers.fake(NAME, "create(realtime=True, real='update-grub u-boot-update fw_printenv fw_setenv sync'.split())")
    sh("rm -r /boot/grub; cd /sysroot; echo root=/dev/vda1 > proc/cmdline")
    (tmp_path / "hosts.json").write_text(json.dumps({"rt_hosts": {"hosts": {NAME: VARIABLES}}}))

    def one(playbook, **variables):
        arguments = (tmp_path / "hosts.json", "--tags", "all" if playbook == "revert" else "rt_kernel,rt_boot")
        return plays.play(playbook, *arguments, cwd=tmp_path, env=containers.ENVIRONMENT, **variables)

    return one


@pytest.mark.parametrize(
    ("setting", "line"),
    [
        ("true", "ro quiet"),
        ("echo 'root=LABEL=r console=ttyS2' > /etc/kernel/cmdline", "root=LABEL=r console=ttyS2"),
        ("echo 'U_BOOT_PARAMETERS=\"rw isolcpus=1 console=ttyS2\"' >> /etc/default/u-boot", "rw console=ttyS2"),
    ],
)
def test_u_boot_update(play, setting, line):
    default = "f=/boot/extlinux/extlinux.conf; grep -A6 -x \"label $(sed -n 's/^default //p' $f)\" $f"
    sh(f"mkdir -p /sysroot/sys/firmware/devicetree/base; {setting}; u-boot-update")
    before = set(sh(FILES).splitlines())
    assert play("tune").status == 0
    assert f"{line} {ISOLATION}" in " ".join(sh(default).split())
    sh(f"{NEWER}; u-boot-update")
    assert "vmlinuz-6.1.0-9-rt-amd64" in sh(default)
    sh("rm /boot/*-10-amd64; u-boot-update")
    assert play("revert").status == 0
    assert set(sh(FILES).splitlines()) ^ before == set()


def test_fw_setenv_and_a_wrong_size_in_its_configuration(play):
    sh(
        """printf '%s\\n' 'bootcmd=run setargs; bootz' 'setargs=setenv bootargs root=${root}' 'serial#=4711' |
            mkenvimage -s 0x4000 -o /boot/uboot.env -
        echo 'setargs=setenv bootargs default' > /etc/u-boot-initial-env
        echo '/boot/uboot.env 0 0x2000' > /etc/fw_env.config"""
    )
    consent, image = {"rt_boot_uboot_variable": "setargs", "rt_allow_uboot_env": True}, sh("md5sum /boot/uboot.env")
    assert sh("fw_printenv") == "setargs=setenv bootargs default"
    played = play("tune", **consent)
    assert (played.status, "size in /etc/fw_env.config" in played, sh("md5sum /boot/uboot.env")) == (2, True, image)
    before = sh("sed -i s/0x2000/0x4000/ /etc/fw_env.config; fw_printenv")
    assert play("tune", **consent).status == 0
    assert sh("fw_printenv -n setargs").startswith(f"setenv bootargs root=${{root}} {ISOLATION} ")
    assert sh("cat /var/lib/quietcore/u-boot-env.txt") == before
    assert play("revert", rt_allow_uboot_env=True).status == 0
    assert sh("fw_printenv") == before


def test_kernel_install(play):
    add = "kernel-install add {0} /boot/vmlinuz-{0}".format
    sh(
        f"""mkdir -p /sysroot/sys/firmware/efi /boot/efi/EFI/systemd /boot/efi/loader/entries
        printf 'BOOT_ROOT=/boot/efi\\nlayout=bls\\n' > /etc/kernel/install.conf
        echo 0123456789abcdef0123456789abcdef > /etc/machine-id
        echo root=LABEL=r quiet | tee /etc/kernel/cmdline > /sysroot/proc/cmdline
        {add("6.1.0-9-amd64")}; {add("6.1.0-9-rt-amd64")}"""
    )
    assert play("tune").status == 0
    sh(f"{NEWER}; {add('6.1.0-10-amd64')}")
    tuned = sh(f"cd /boot/efi/loader/entries; grep -l {ISOLATION} * | cut -d- -f2-").split()
    assert tuned == ["6.1.0-10-amd64.conf", "6.1.0-9-rt-amd64.conf"]
    assert sh("cat /boot/efi/loader/loader.conf").endswith("-6.1.0-9-rt-amd64.conf")
    assert (play("tune").changed, play("revert").status) == (0, 0)
    assert sh("grep -rl isolcpus /boot /etc/kernel || cat /etc/kernel/cmdline") == "root=LABEL=r quiet"
