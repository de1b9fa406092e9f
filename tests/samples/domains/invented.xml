<domain type='test' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>invented</name>
  <!-- It comes with pins, pages and a password of its own. -->
  <metadata><app:owner xmlns:app='urn:example'>lab &amp; field</app:owner></metadata>
  <memory unit='GiB'>2</memory>
  <memoryBacking><hugepages><page size='2' unit='MiB'/></hugepages></memoryBacking>
  <vcpu placement='static' cpuset='1-3,^2'>2</vcpu>
  <iothreads>1</iothreads>
  <cputune><shares>512</shares><vcpupin vcpu='1' cpuset='3'/></cputune>
  <os><type arch='i686'>hvm</type></os>
  <clock offset='localtime'><timer name='hpet' present='no'/></clock>
  <devices>
    <graphics type='vnc' passwd='a&quot;b'/>
    <memballoon model='virtio'/>
  </devices>
</domain>
