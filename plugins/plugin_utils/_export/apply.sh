#!/bin/sh
# Written by quietcore.linux. Change the inventory, and export again.
# Sets the real-time knobs that the kernel forgets. Run it once the network is up, and again after loading a driver.

# The folder that holds proc, sys and run. Only a test's fake machine has one.
root=

case $1 in stop) exit 0 ;; esac
case " $(cat "$root/proc/cmdline") " in *' quietcore.off '*) exit 0 ;; esac
failed=0

fail() {
    printf 'quietcore: %s\n' "$*" >&2
    failed=1
}
has() {
    command -v "$1" >/dev/null && return
    fail "$1 is missing. Add it to the image"
    return 1
}
put() { { printf '%s\n' "$1" >"$2"; } 2>/dev/null; }
is_realtime() {
    case " $(cat "$root/proc/sys/kernel/version") " in *' PREEMPT'[_\ ]'RT '*) return ;; esac
    [ "$(cat "$root/sys/kernel/realtime" 2>/dev/null)" = 1 ]
}

# Takes a value, and then paths. One that this kernel lacks is left out, and one that is read-only may be right.
knobs() {
    value=$1
    shift
    for path; do
        [ ! -e "$path" ] || put "$value" "$path" || case " $(cat "$path" 2>/dev/null) " in
            " $value " | *" [$value] "*) ;;
            *) fail "cannot set ${path#"$root"} to $value" ;;
        esac
    done
}
# The inventory asks for this knob, so one of these paths must exist.
needs() {
    for path; do [ ! -e "$path" ] || return 0; done
    fail "this kernel has no ${1#"$root"}. Check the name, and that its driver is loaded"
}
# Takes a path, and then readings. Tells whether the knob has one of them.
reads() {
    found=$(cat "$1" 2>/dev/null)
    shift
    for value; do [ "$found" != "$value" ] || return 0; done
    return 1
}
# Takes a path and a word. Tells whether the file has that word.
holds() {
    case " $(cat "$1" 2>/dev/null) " in *" $2 "*) ;; *) return 1 ;; esac
}
# A knob that the firmware can keep to itself, which is no fault. An audit reads the note.
try_knob() {
    mkdir -p "$root/run/quietcore"
    [ ! -e "$2" ] || put "$1" "$2" || echo "${2#"$root"}" >>"$root/run/quietcore/denied-knobs"
}
# As knobs, for those whose reading interrupts a CPU. An audit takes the note of this one reading.
registers() {
    knobs "$@"
    shift
    for path; do note_reading "$path"; done
}
note_reading() {
    mkdir -p "$root/run/quietcore"
    [ ! -e "$1" ] || echo "${1#"$root"} $(cat "$1")" >>"$root/run/quietcore/read-registers"
}
# Takes knobs or try_knob, and then limits of the uncore, which get their top speed. Domains stand in for packages.
uncore() {
    setter=$1
    shift
    for limit; do
        case $limit in */package_*) [ ! -e "${limit%/*/*}/uncore00" ] || continue ;; esac
        [ -e "$limit" ] || continue
        $setter "$(cat "${limit%/*}/initial_max_freq_khz")" "$limit"
        note_reading "$limit"
    done
}
# Grows a pool of huge pages. One that someone else has made larger is theirs to shrink.
huge_pages() {
    [ -e "$2" ] && [ "$(cat "$2")" -lt "$1" ] || return 0
    put "$1" "$2" && [ "$(cat "$2")" -ge "$1" ] || fail "${2#"$root"} has only $(cat "$2") of $1 pages"
}
ksm_off() {
    ksm=$root/sys/kernel/mm/ksm
    reads "$ksm/run" 0 && reads "$ksm/pages_shared" 0 '' || knobs 2 "$ksm/run"
}
# A guest's idle driver, which nothing else loads where it is a module. It refuses on vCPUs without CPUs of their own.
load_idle_driver() {
    reads "$root/sys/devices/system/cpu/cpuidle/current_driver" none || return 0
    case $(cat "$root/proc/cpuinfo") in *' hypervisor'*) ;; *) return 0 ;; esac
    set -- "$root/lib/modules/$(cat "$root/proc/sys/kernel/osrelease")"/kernel/drivers/cpuidle/cpuidle-haltpoll.ko*
    [ ! -e "$1" ] || { has modprobe && modprobe cpuidle_haltpoll 2>/dev/null; }
}
# Lets each of these CPUs sleep in its first idle state, and no deeper.
first_idle_state() {
    driver=$(cat "$root/sys/devices/system/cpu/cpuidle/current_driver" 2>/dev/null)
    for cpu; do
        folder=$root/sys/devices/system/cpu/cpu$cpu
        name= limit=
        { read -r name <"$folder/cpuidle/state0/name"; read -r limit <"$folder/cpuidle/state1/latency"; } 2>/dev/null
        case $limit in '') limit=3 ;; 0) limit=1 ;; esac
        [ "$name" = POLL ] && [ "$driver" != haltpoll ] || limit=n/a
        knobs "$limit" "$folder/power/pm_qos_resume_latency_us"
    done
}
swap_off() {
    [ -e "$root/proc/swaps" ] || return 0
    cat "$root/proc/swaps" | {
        while read -r device _; do
            [ "$device" != Filename ] || continue
            # The kernel writes a space in a name as \040.
            case $device in *\\*) device=$(printf '%b' "$(printf '%s\n' "$device" | sed 's/\\/\\0/g')") ;; esac
            swapoff "$device" || fail "cannot switch off the swap on $device"
        done
        exit $failed
    } || failed=1
}

# Reads lines of a FIFO priority and a name, and gives it to the kernel threads of that name, in one look at /proc.
# The name rcub/ stands for that whole family, and irq/N- for the threads of an interrupt, less its secondary ones.
raise_threads() {
    has awk || return
    { cat; echo; cat "$root"/proc/[0-9]*/stat 2>/dev/null; } | awk '
        $0 == "" { in_stats = 1; next }
        !in_stats { wanted[substr($0, length($1) + 2)] = $1; next }
        match(stat = $0, /\) [^)]*$/) {
            start = index(stat, "(") + 1
            name = key = substr(stat, start, RSTART - start)
            # Of the fields after the name, 7 has the flag of a kernel thread, 38 the priority and 39 the policy.
            split(substr(stat, RSTART + 2), field, " ")
            if (name !~ /^irq\/[0-9]+-s-/ && match(name, /^(rcub\/|irq\/[0-9]+-)/)) key = substr(name, 1, RLENGTH)
            if (key in wanted && int(field[7] / 2097152) % 2 && (field[38] != wanted[key] || field[39] != 1))
                print wanted[key], substr(stat, 1, start - 3), name
        }' | {
        while read -r priority thread name; do
            has chrt || break
            chrt -f -p "$priority" "$thread" >/dev/null || fail "cannot raise $name"
        done
        exit $failed
    }
}
# Takes a FIFO priority, and then the names of kernel threads.
threads() {
    priority=$1
    shift
    for name; do printf '%s %s\n' "$priority" "$name"; done | raise_threads || failed=1
}

# The next three each print a rule for place_irqs. Interrupts' numbers change, so they are looked up at every run.
# The numbers that an interface or a PCI device has.
device() {
    case $1 in *:*) folder=$root/sys/bus/pci/devices/$1 ;; *) folder=$root/sys/class/net/$1/device ;; esac
    # A virtio NIC's interrupts belong to the PCI device above it.
    for path in "$folder"/../virtio[0-9]*; do
        [ ! "$path" -ef "$folder" ] || { folder=$folder/..; break; }
    done
    printf 'device\t%s\t' "$1"
    set -- "$folder"/msi_irqs/*
    [ -e "$1" ] || set -- "$(cat "$folder/irq" 2>/dev/null)"
    for path; do printf '%s ' "${path##*/}"; done
    echo
}
# Takes CPUs, a priority, a device, a handler's name, its regular expression, and what to say where none matches.
# Each may be empty. Where two pins match an interrupt, the later one has it.
pin() { printf 'pin\t%s\t%s\t%s\t%s\t%s\t%s\n' "$@"; }
# The CPUs for the interrupts that no pin has.
others() { printf 'others\t%s\n' "$1"; }

# Reads those rules, and prints what is to be done: a verb, an interrupt's number and a value.
choose_irqs() {
    proc=$root/proc awk -F '\t' '
        function cpus_in(list, set,    ranges, ends, i, last, cpu) {
            for (i = split(list, ranges, ","); i; i--) {
                last = split(ranges[i], ends, "-")
                for (cpu = ends[1] + 0; cpu <= ends[last] + 0; cpu++) set[cpu]
            }
        }
        function is_within(list, allowed,    inner, outer, cpu) {
            if (!((list, allowed) in within)) {
                cpus_in(list, inner); cpus_in(allowed, outer)
                within[list, allowed] = 1
                for (cpu in inner) if (!(cpu in outer)) within[list, allowed] = 0
            }
            return within[list, allowed]
        }
        # Takes the name of each interrupt from what follows its counts and its chip.
        function read_table(    file, line, cells, columns, start, end, number, name, i) {
            file = ENVIRON["proc"] "/interrupts"
            getline line <file
            columns = split(line, cells, " ")
            while ((getline line <file) > 0) {
                start = index(line, ":")
                if ((number = substr(line, 1, start - 1)) !~ /^ *[0-9]+$/) continue
                number += 0
                # The counts have one width, so they can be stepped over. A large machine has a million.
                end = start + 11 * columns
                if (substr(line, end, 2) ~ /^[0-9] /) name = substr(line, end + 1)
                else {
                    name = substr(line, start + 1)
                    for (i = 0; i < columns; i++) sub(/^ *[0-9]+/, "", name)
                }
                sub(/^ *[^ ]+( +[0-9]+-[A-Za-z0-9_]+| +(0x)?[0-9a-f]+ +(Level|Edge)( +-[A-Za-z0-9_]+)?)? */, "", name)
                sub(/ +$/, "", name)
                whole[number] = name
            }
        }
        # Notes an interrupt under its whole name, and under each handler that shares it.
        function note(number,    name, handlers, i) {
            name = (number in whole) && whole[number] != "" ? whole[number] : "irq " number
            sub(/#.*/, "", name)
            names[number] = name
            sub(/^.*[0-9]( +(Level|Edge)|-(edge|level|fasteoi)) +/, "", name)
            for (i = split(name, handlers, ", "); i; i--) names[number] = names[number] "\n" handlers[i]
            for (i = split(names[number], handlers, "\n"); i; i--) called[handlers[i]] = called[handlers[i]] " " number
        }
        function own(device, number) { owned[device] = owned[device] " " number; owns[device, number] }
        function mentions(name, device,    at) {
            for (name = " " name " "; (at = index(substr(name, 2), device)); name = substr(name, at + 1))
                if ((substr(name, at, 1) substr(name, at + 1 + length(device), 1)) !~ /[A-Za-z0-9]/) return 1
        }
        function is_called(number, name, pattern,    ways, i) {
            for (i = split(names[number], ways, "\n"); i; i--)
                if (ways[i] == name "" || (pattern != "" && ways[i] ~ pattern)) return 1
        }
        $1 == "irq" { order[++count] = $2; next }
        $1 == "others" { others = $2; next }
        !has_table++ { read_table(); for (i = 1; i <= count; i++) note(order[i]) }
        $1 == "device" {
            for (i = split($3, found, " "); i; i--) if (found[i] && found[i] in whole) own($2, found[i])
            if (!($2 in owned)) for (number in whole) if (mentions(whole[number], $2)) own($2, number)
        }
        $1 == "pin" {
            is_missing = $7 != ""
            if ($5 != "" && $6 == "") i = split(called[$5], found, " ")
            else if ($4 != "") i = split(owned[$4], found, " ")
            else for (i = 0; i < count; i++) found[i + 1] = order[i + 1]
            for (; i; i--)
                if (($4 == "" || ($4, found[i]) in owns) && ($5 == "" || is_called(found[i], $5, $6))) {
                    cpus[found[i]] = $2; priority[found[i]] = $3; is_missing = 0
                }
            if (is_missing) print "missing - " $7
        }
        END {
            for (i = 1; i <= count; i++) {
                number = order[i]
                verb = number in cpus ? "pin" : "move"
                allowed = number in cpus ? cpus[number] : others
                file = ENVIRON["proc"] "/irq/" number "/smp_affinity_list"
                # Any part of the allowed CPUs will do, which leaves drivers free to spread the load.
                if (allowed != "" && (getline list <file) > 0 && !is_within(list, allowed)) print verb, number, allowed
                close(file)
                if (priority[number] != "") print "raise", number, priority[number]
            }
        }'
}
# Follows the rules that irq_rules prints. An interrupt that the kernel will not move is a fault only for a pin.
# An audit reads the list of the others.
place_irqs() {
    has awk || return
    mkdir -p "$root/run/quietcore"
    chosen=$({
        for folder in "$root"/proc/irq/[0-9]*; do printf 'irq\t%s\n' "${folder##*/}"; done
        irq_rules
    } | choose_irqs) || fail "cannot tell which interrupts to move"
    printf '%s\n' "$chosen" | {
        fixed=
        while read -r verb number value; do
            path=$root/proc/irq/$number/smp_affinity_list
            case $verb in
                move) put "$value" "$path" || fixed="$fixed $number" ;;
                pin) put "$value" "$path" || fail "cannot pin IRQ $number to CPU $value" ;;
                missing) fail "there are no $value. Check the name, the driver and the link" ;;
            esac
        done
        put "$fixed" "$root/run/quietcore/fixed-irqs"
        exit $failed
    } || failed=1
    case $chosen in *'raise '*)
        printf '%s\n' "$chosen" | awk '$1 == "raise" { print $3, "irq/" $2 "-" }' | raise_threads || failed=1 ;;
    esac
}
