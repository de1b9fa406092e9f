"""What makes a lab image a server that is already in use: NetworkManager, kdump, a crontab and a guest's XML."""

PACKAGES = "network-manager libpam-systemd kdump-tools makedumpfile cron"
CRON_LINE = "@reboot /usr/sbin/sysctl -w kernel.timer_migration=1"
GUEST_XML = "/root/erp.xml"

_CONNECTIONS = "etc/NetworkManager/system-connections"
FILES = {
    f"{_CONNECTIONS}/uplink.nmconnection": "[connection]\nid=uplink\ntype=ethernet\n"
    "[ethernet]\nmac-address=52:54:00:12:34:56\n"
    "[ipv4]\nmethod=manual\naddress1=10.0.2.15/24\n[ipv6]\nmethod=disabled\n",
    f"{_CONNECTIONS}/br0.nmconnection": "[connection]\nid=br0\ntype=bridge\ninterface-name=br0\n[bridge]\nstp=false\n"
    "[ipv4]\nmethod=manual\naddress1=192.0.2.1/24\n[ipv6]\nmethod=disabled\n",
    "root/crontab": f"# m h dom mon dow command\n30 2 * * 0 /usr/bin/true\n{CRON_LINE}\n",
    GUEST_XML[1:]: """<domain type='kvm'>
  <name>erp</name>
  <description>Defined by the administrator</description>
  <memory unit='MiB'>512</memory>
  <vcpu>1</vcpu>
  <os><type arch='x86_64' machine='q35'>hvm</type></os>
  <features><acpi/><apic/></features>
  <cpu mode='host-passthrough'/>
  <clock offset='utc'><timer name='rtc' tickpolicy='catchup'/></clock>
  <devices>
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2'/>
      <source file='/var/lib/libvirt/images/erp.qcow2'/>
      <backingStore type='block'><format type='raw'/><source dev='/dev/vdb'/><backingStore/></backingStore>
      <target dev='vda' bus='virtio'/>
    </disk>
    <controller type='usb' model='none'/>
    <interface type='bridge'><source bridge='br0'/><model type='virtio'/><rom enabled='no'/></interface>
    <serial type='pty'><log file='/var/log/libvirt/qemu/erp-console.log' append='on'/></serial>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
    <memballoon model='virtio'/>
  </devices>
</domain>
""",
}
SCRIPT = f"""
chmod 600 /{_CONNECTIONS}/*
crontab /root/crontab
rm /root/crontab
"""
