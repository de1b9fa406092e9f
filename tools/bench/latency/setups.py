"""The ways in which the one image is set up."""

from .machine import RT_KERNEL, Setup

IS_RT = "test $(cat /sys/kernel/realtime) = 1"
IS_NOT_RT = "test ! -e /sys/kernel/realtime"
# On an untuned machine nothing keeps other work from the measured CPU.
EVERYWHERE = {"rt_verify_load_cpus": "0-1"}
# That is `realtime`, with the tickless CPU, offloaded RCU and thread priorities that it leaves to the user.
PROFILE = "realtime-virtual-guest"
TUNED_LOG = "/var/log/tuned/tuned.log"


def tuned_script(profile, cpus):
    """Return the script that activates a TuneD profile and the RT kernel. Red Hat's guide has irqbalance off."""
    return f"""{RT_KERNEL}; systemctl disable --now irqbalance
    printf 'isolated_cores={cpus}\\nisolate_managed_irq=Y\\n' > /etc/tuned/{profile}-variables.conf
    systemctl enable --now tuned; tuned-adm --timeout 600 profile {profile}; : > {TUNED_LOG}"""


def tuned_proof(cpus):
    """Return a script that fails unless TuneD has applied its profile whole, with these CPUs isolated."""
    return f"""{isolation_proof(cpus)}
    timeout 600 sh -c 'until grep -q "tuning from profile.*applied" {TUNED_LOG}; do sleep 1; done'
    ! grep -E 'No module named|Unable to initialize plugin|No such plugin' {TUNED_LOG}"""


def isolation_proof(cpus):
    return f"{IS_RT}; cd /sys/devices/system/cpu; test $(cat isolated) = {cpus}; test $(cat nohz_full) = {cpus}"


def ours(label, **variables):
    return Setup(variables={"rt_boot_trial": False, **variables}, proof=IS_RT, measurements={label: {}})


SETUPS = {
    "standard": ours("standard"),
    "tuned": Setup(script=tuned_script(PROFILE, "1"), proof=tuned_proof("1"), measurements={"tuned": {}}),
    "rt": Setup(script=RT_KERNEL, proof=IS_RT, measurements={"rt": EVERYWHERE, "pinned": {}}),
    "ordinary": Setup(proof=IS_NOT_RT, measurements={"ordinary": EVERYWHERE}),
    "aggressive": ours("aggressive", rt_profile="aggressive"),
}
TITLES = {
    "ordinary": "Ordinary kernel",
    "rt": "RT kernel",
    "pinned": "RT kernel, load pinned away",
    "tuned": "TuneD",
    "standard": "`standard`",
    "aggressive": "`aggressive`",
}
