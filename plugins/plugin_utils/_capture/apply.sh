#!/bin/sh
# Written by quietcore.linux. Change the inventory, and export again.
# Sets the real-time knobs that the kernel forgets. Run it once the network is up, and again after loading a driver.

case $1 in stop) exit 0 ;; esac
case " $(cat /proc/cmdline) " in *' quietcore.off '*) exit 0 ;; esac
failed=0

fail() {
    echo "quietcore: $*" >&2
    failed=1
}
# Each takes a value, and then paths. One that this kernel lacks is left out, and one that is read-only may be right.
knobs() {
    value=$1
    shift
    for path; do
        [ ! -e "$path" ] || { printf '%s\n' "$value" >"$path"; } 2>/dev/null || [ "$(cat "$path")" = "$value" ] ||
            fail "cannot set $path to $value"
    done
}
# A knob that the firmware can keep to itself, which is no fault. An audit reads the note.
try_knob() {
    mkdir -p /run/quietcore
    [ ! -e "$2" ] || { printf '%s\n' "$1" >"$2"; } 2>/dev/null || echo "$2" >>/run/quietcore/denied-knobs
}
pin_irqs() {
    cpus=$1
    shift
    [ -e "$1" ] || fail "no interrupt is called ${1##*/}"
    for handler; do
        knobs "$cpus" "${handler%/*}/smp_affinity_list"
    done
}
# Those that the kernel will not move are no fault. An audit reads the list.
all_irqs() {
    mkdir -p /run/quietcore
    for folder in /proc/irq/[0-9]*; do
        { echo "$1" >"$folder/smp_affinity_list"; } 2>/dev/null || echo "${folder##*/}"
    done >/run/quietcore/fixed-irqs
}
# A FIFO priority, and a pattern for the names of kernel threads.
threads() {
    command -v chrt >/dev/null || { fail "$2 needs chrt. Add BusyBox's or util-linux's to the image"; return; }
    for process in /proc/[0-9]*; do
        [ ! -e "$process/exe" ] && { read -r name <"$process/comm"; } 2>/dev/null || continue
        case $name in irq/*-s-*) ;; $2) chrt -f -p "$1" "${process##*/}" >/dev/null || fail "cannot raise $name" ;; esac
    done
}
irq_threads() {
    priority=$1
    shift
    for handler; do
        folder=${handler%/*}
        [ ! -e "$handler" ] || threads "$priority" "irq/${folder##*/}-*"
    done
}
swap_off() {
    [ ! -e /proc/swaps ] || while read -r device _; do
        [ "$device" = Filename ] || swapoff "$device" || fail "cannot switch off the swap on $device"
    done </proc/swaps
}
