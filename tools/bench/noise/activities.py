"""What the housekeeping CPUs do while the probes run."""

IDLE_SECONDS = 20
# The two NICs share a link. The far one sits in a namespace of its own, so packets really pass through both.
_NIC = "$(ls /sys/bus/pci/devices/0000:00:03.0/net)"
_UP = f"ip address replace 192.0.2.1/24 dev {_NIC}; ip link set {_NIC} up"
NETWORK = f"""far=$(ls /sys/bus/pci/devices/0000:00:04.0/net); ip netns add far; ip link set $far netns far
    ip -n far address add 192.0.2.2/24 dev $far; ip -n far link set $far up; {_UP}; ping -c1 -w60 192.0.2.2"""
_TRAFFIC = "python3 /opt/noise/traffic.py 192.0.2.2; ip netns exec far python3 /opt/noise/traffic.py 192.0.2.1"

IDLE, NIC, OWN = "idle", "NIC traffic, link flap, driver rebind", "own check and re-run"
ACTIVITIES = {
    IDLE: f"sleep {IDLE_SECONDS}",
    "forks and memory churn": """for i in $(seq 30); do /bin/true; done
        python3 -c 'for i in range(4): bytearray(b"x") * (32 << 20)'""",
    "disk writes": "dd if=/dev/zero of=/var/tmp/written bs=1M count=32 conv=fsync; rm /var/tmp/written; sync",
    # The limit on CPUs makes systemd use the cpuset controller, as many a real unit does.
    "services and logins": """systemd-run -q --wait true; systemd-run -q --wait -p AllowedCPUs=0-1 -p CPUQuota=90% true
        ssh -o StrictHostKeyChecking=no -o BatchMode=yes lab@127.0.0.1 true""",
    "ping": "ping -c2 -i0.2 127.0.0.1; ping -c2 -i0.2 192.0.2.2",
    "module loading": "for i in 1 2 3; do modprobe minix; rmmod minix; done",
    NIC: f"""{_TRAFFIC}; ip link set {_NIC} down; {_UP}; {_TRAFFIC}
        cd /sys/bus/pci/drivers/vmxnet3; echo 0000:00:03.0 > unbind; echo 0000:00:03.0 > bind; udevadm settle -t 900
        {_UP}; {_TRAFFIC}; ping -c1 -w60 192.0.2.2
        while systemctl is-active quietcore-devices.service | grep -q activating; do sleep 1; done""",
    "starting another guest": "virsh start other; sleep 1; virsh destroy other",
}
LOGIN_KEY = "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/*.pub >> ~lab/.ssh/authorized_keys"
