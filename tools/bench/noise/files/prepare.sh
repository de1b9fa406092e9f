#!/bin/sh
# The probes, the same for every configuration: a poller on CPU 2, a periodic task on CPU 3, and a vCPU on CPU 4.
set -e
cd "$(dirname "$0")"

probe() {
    printf '[Service]\nExecStart=%s\nCPUAffinity=%s\nCPUSchedulingPolicy=fifo\nCPUSchedulingPriority=%s\n' \
        "python3 $PWD/probe.py $1" "$2" "$3" > "/etc/systemd/system/$1.service"
}
probe poller 2 1
probe periodic 3 80
systemctl daemon-reload

# A guest's whole firmware is a few instructions at the reset vector.
guest() {
    python3 -c "open('/var/lib/$1.rom', 'wb').write((bytes(65520) + bytes.fromhex('$2')).ljust(65536, bytes(1)))"
    cat > "$1.xml" <<END
<domain type='kvm'>
  <name>$1</name><memory unit='MiB'>32</memory><vcpu>1</vcpu>
  <cputune>$3<emulatorpin cpuset='0-1'/></cputune>
  <os><type arch='x86_64' machine='pc'>hvm</type><loader type='rom'>/var/lib/$1.rom</loader></os>
  <cpu mode='host-passthrough'/>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>
END
    virsh -q define "$1.xml"
}
# Each begins with cli, and stops the PIT as Linux does, which would tick 18 times a second. One then spins; one halts.
quiet=fab030e64330c0e640e640
guest busy ${quiet}ebfe "<vcpupin vcpu='0' cpuset='4'/><vcpusched vcpus='0' scheduler='fifo' priority='1'/>"
guest other ${quiet}f4ebfd "<vcpupin vcpu='0' cpuset='0-1'/>"
