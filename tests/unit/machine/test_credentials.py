"""Credentials on a kernel command line are masked in their usual forms, and nothing else is."""

import random

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._credentials import MASK, mask_credentials

# <…> marks what is secret.
FORMS = [
    "rd.iscsi.password=<hunter2>",
    "rd.iscsi.in.password=<hunter2>",
    "iscsi_password=<hunter2>",
    "ISCSI_IN_PASSWORD=<hunter2>",
    "netroot=iscsi:joe:<hunter2>@192.0.2.1::3260::iqn.2009-06.example:disk",
    "netroot=iscsi:joe:<hunter2>:target:<swordfish>@[2001:db8::1]::::iqn.2009-06.example:disk",
    "root=iscsi:joe:<hun@ter2>@192.0.2.1::::iqn.2009-06.example:disk",
    "root=cifs://joe:<hunter2>@192.0.2.1:/share",
    "root=cifs://joe:<hun/ter2>@192.0.2.1:/share",
    "root=cifs://joe:<hun@t/er2>@192.0.2.1:/share",
    "rd.iscsi.param=node.session.auth.password_in=<hunter2>",
    "cifspass=<hunter2>",
    "rootflags=username=joe,password=<hun,ter2>",
    "inst.ks=https://joe:<hun@ter2>@example.org/ks.cfg",
    "inst.repo=https://<ghp_abcdef>@example.org/repo",
    "inst.proxy=http://joe:<hunter2>@example.org:3128",
    "ignition.config.url=https://example.org/a?os=x&access_token=<abc>&arch=y",
    "url=https://example.org/a?X-Amz-Signature=<abc>&sig=<def>",
    "ds=nocloud;s=https://joe:<hunter2>@example.org/",
    "siderolink.api=https://example.org:8090?jointoken=<abc>",
    "systemd.set_credential=passwd.plaintext-password.root:<hunter2>",
    "systemd.set_credential_binary=ssh.key:<aHVudGVyMg==>",
    'systemd.set-credential="motd:<two words>"',
    "systemd.setenv=X_TOKEN=<abc>",
    'systemd.setenv="DB_PASSWORD=<two words>"',
    'systemd.setenv=SIGNING_KEY="<two words>"',
    "inst.vncpassword=<hunter2>",
    "inst.rdp.password=<hunter2>",
    "passwd/root-password=<hunter2>",
    "passwd/root-password-again?=<hunter2>",
    "passwd/user-password-crypted=<$6$salt$hash.>",
    "partman-crypto/passphrase=<hunter2>",
    "netcfg/wireless_wpa=<hunter2>",
    "rootpw=<hunter2>",
    "k3os.token=<K10abc::server:def>",
    "wifi.psk=<hunter2>",
    "WlanKey=<hunter2>",
    "regcode=<ABC-123>",
    "ipa-agent-token=<abc>",
    "talos.config.inline=<KLUv/QBY+w==>",
    "talos.config.oauth.client_secret=<abc>",
    "network-config=<dmVyc2lvbjogMg==>",
    "cc:<{password: hunter2}>end_cc",
    'rd.iscsi.password="<two words>"',
    "rd.iscsi.password='<two words>'",
    'rd.iscsi.password=\\"<two words>\\"',
    '"rd.iscsi.password=<two words>"',
    'rd.iscsi.password=<tw"o words">',
    "rd.iscsi.password=<pä$$wörd!;.>",
]
ORDINARY = (
    "BOOT_IMAGE=(hd0,gpt2)/vmlinuz-6.1 root=UUID=0a1b ro isolcpus=managed_irq,domain,2-7 iommu.passthrough=1"
    " arm-smmu.disable_bypass=force rd.luks.key=/key:UUID=1 rd.luks.options=try-empty-password=yes,password-echo=masked"
    " vconsole.keymap=de secretmem.enable=1 systemd.import_credentials=no systemd.setenv=LANG=C passwd/username=joe"
    " netroot=iscsi:@192.0.2.1::3260::iqn.2009-06.example:disk netroot=iscsi:192.0.2.1::::iqn.x rd.iscsi.username=joe"
    " crashkernel=256M@16M inst.ks=http://example.org:8080/a@b?arch=x url=http://[2001:db8::1]/a@b"
    " network-config=disabled qemu+ssh://root@example.org/system"
    ' netconsole=6665@192.0.2.1/eth0,6666@192.0.2.2/ acpi_osi="Windows 2020" PWD=/root'
)


def written(form):
    return form.replace("<", "").replace(">", "")


def masked(form):
    first, *others = form.split("<")
    return first + "".join(MASK + other.partition(">")[2] for other in others)


@pytest.mark.parametrize("around", ["{}", "ro {} quiet\n", "options ro {}\r\ninitrd /x\r\n"])
@pytest.mark.parametrize("form", FORMS)
def test_only_the_secret_is_masked(form, around):
    assert mask_credentials(around.format(written(form))) == around.format(masked(form))
    assert mask_credentials(around.format(masked(form))) == around.format(masked(form))


@pytest.mark.parametrize(
    "form",
    [
        'GRUB_CMDLINE_LINUX="rd.iscsi.password=<hunter2> quiet"',
        'GRUB_CMDLINE_LINUX="quiet rd.iscsi.password=<hunter2>"  # "a note"',
        "['quiet', 'rootpw=<hunter2>', 'ro']",
        '{"cmdline": "rootpw=<hunter2> ro", "next": "x.token=<abc>"}',
        "ro cc:< password: hunter2>\ncc: error: no input files",
        "['ro', 'rootpw=<two words>']",
        'rootpw="<never closed>\nnext line',
    ],
)
def test_the_text_around_a_command_line_stays_whole(form):
    assert mask_credentials(written(form)) == masked(form)


def test_a_sentence_keeps_its_punctuation_after_a_masked_value():
    assert mask_credentials(f"(is rootpw={MASK}, not pw={MASK}).") == f"(is rootpw={MASK}, not pw={MASK})."


def test_ordinary_arguments_stay():
    assert mask_credentials(ORDINARY) == ORDINARY


def test_any_mix_of_forms_is_masked_like_each_alone():
    chance = random.Random(1)
    for _ in range(200):
        line = " ".join(["ro", *chance.sample([*FORMS, *ORDINARY.split()[:-3]], 8)])
        assert mask_credentials(written(line)) == masked(line)
