<domain type="kvm">
  <name>guest</name>
  <memory unit="MiB">512</memory>
  <vcpu>2</vcpu>
  <os><type arch="x86_64" machine="pc">hvm</type></os>
  <!-- Every setup starts from what virt-install gives a KVM guest: the host's CPU, and no HPET. -->
  <features><acpi/><apic/></features>
  <cpu mode="host-passthrough"/>
  <clock offset="utc">
    <timer name="rtc" tickpolicy="catchup"/>
    <timer name="pit" tickpolicy="delay"/>
    <timer name="hpet" present="no"/>
  </clock>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2"/>
      <source file="/var/lib/libvirt/images/prepared.qcow2"/>
      <!-- AppArmor allows only what is named here. -->
      <backingStore type="block"><format type="raw"/><source dev="/dev/vdb"/><backingStore/></backingStore>
      <target dev="vda" bus="virtio"/>
    </disk>
    <interface type="bridge">
      <mac address="52:54:00:00:03:02"/>
      <source bridge="br0"/>
      <model type="virtio"/>
      <rom enabled="no"/>
    </interface>
    <serial type="pty"><log file="/var/log/libvirt/qemu/guest-console.log"/></serial>
    <controller type="usb" model="none"/>
  </devices>
</domain>
