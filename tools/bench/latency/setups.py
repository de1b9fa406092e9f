"""The ways in which the one image is set up."""

from .machine import RT_KERNEL, Setup

IS_RT = "test $(cat /sys/kernel/realtime) = 1"
IS_ISOLATED = f"{IS_RT}; test $(cat /sys/devices/system/cpu/isolated)$(cat /sys/devices/system/cpu/nohz_full) = 11"
# On an untuned machine nothing keeps other work from the measured CPU.
EVERYWHERE = {"rt_verify_load_cpus": "0-1"}
# That is `realtime`, with the tickless CPU, offloaded RCU and thread priorities that it leaves to the user.
PROFILE = "realtime-virtual-guest"
TUNED_LOG = "/var/log/tuned/tuned.log"


def ours(label, **variables):
    return Setup(variables={"rt_boot_trial": False, **variables}, proof=IS_RT, measurements={label: {}})


SETUPS = {
    "standard": ours("standard"),
    "tuned": Setup(
        script=f"""{RT_KERNEL}
        printf 'isolated_cores=1\\nisolate_managed_irq=Y\\n' > /etc/tuned/{PROFILE}-variables.conf
        systemctl enable --now tuned; tuned-adm --timeout 600 profile {PROFILE}; : > {TUNED_LOG}""",
        proof=f"""{IS_ISOLATED}
        timeout 600 sh -c 'until grep -q "tuning from profile.*applied" {TUNED_LOG}; do sleep 1; done'
        ! grep -E 'No module named|Unable to initialize plugin|No such plugin' {TUNED_LOG}""",
        measurements={"tuned": {}},
    ),
    "rt": Setup(script=RT_KERNEL, proof=IS_RT, measurements={"rt": EVERYWHERE, "pinned": {}}),
    "ordinary": Setup(proof="test ! -e /sys/kernel/realtime", measurements={"ordinary": EVERYWHERE}),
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
