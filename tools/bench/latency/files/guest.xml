<domain type="kvm">
  <name>guest</name>
  <memory unit="MiB">512</memory>
  <vcpu>2</vcpu>
  <os><type arch="x86_64" machine="pc">hvm</type></os>
  <features><acpi/><apic/></features>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2"/>
      <source file="/var/lib/libvirt/images/guest.qcow2"/>
      <target dev="vda" bus="virtio"/>
    </disk>
    <interface type="bridge">
      <mac address="52:54:00:00:03:02"/>
      <source bridge="br0"/>
      <model type="virtio"/>
      <rom enabled="no"/>
    </interface>
    <serial type="file"><source path="/var/log/guest.log"/><target port="0"/></serial>
    <!-- The hypervisor's line to the metronome. -->
    <serial type="dev"><source path="/dev/ttyS1"/><target port="1"/></serial>
    <controller type="usb" model="none"/>
  </devices>
</domain>
