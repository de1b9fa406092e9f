import testinfra

host = testinfra.get_host("podman://control-loop-test")
ISOLATED = "1-7,9-15,17-23,25-31"


def test_the_boot_arguments_are_productions():
    assert host.file("/etc/default/grub.d/zz-quietcore-arguments.cfg").contains(f"nohz_full={ISOLATED} ")


def test_the_service_has_productions_cpu_and_priority_and_still_runs():
    drop_in = host.file("/etc/systemd/system/control-loop.service.d/quietcore.conf")
    assert drop_in.contains("^CPUAffinity=1$")
    assert drop_in.contains("^CPUSchedulingPriority=80$")
    assert host.file("/etc/systemd/system/control-loop.service").contains("SPARE_CPUS=2-7,9-15,")
    assert host.service("control-loop").is_running
