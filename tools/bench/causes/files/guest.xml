<domain type="kvm">
  <name>guest</name>
  <memory unit="MiB">512</memory>
  <vcpu>2</vcpu>
  <cputune>
    <vcpupin vcpu="0" cpuset="1"/>
    <vcpupin vcpu="1" cpuset="2"/>
    <emulatorpin cpuset="0"/>
  </cputune>
  <os><type arch="x86_64" machine="pc">hvm</type></os>
  <features><acpi/><apic/></features>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2"/>
      <source file="/var/lib/libvirt/images/guest.qcow2"/>
      <!-- AppArmor allows only what is named here. -->
      <backingStore type="block"><format type="raw"/><source dev="/dev/vdb"/><backingStore/></backingStore>
      <target dev="vda" bus="virtio"/>
    </disk>
    <interface type="bridge">
      <source bridge="br0"/>
      <model type="virtio"/>
      <rom enabled="no"/>
    </interface>
    <serial type="file"><source path="/var/log/guest.log"/></serial>
    <controller type="usb" model="none"/>
  </devices>
</domain>
