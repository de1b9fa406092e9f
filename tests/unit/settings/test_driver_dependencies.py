"""Switching a driver off leaves the modules that it needs."""


def test_switching_irdma_off_leaves_the_nics_driver(rt, machine):
    machine.add_command("rmmod")
    machine.add_device("net/lan7", "ice")
    machine["sys/module/irdma/initstate"] = "live"
    machine["sys/module/ice/holders/irdma"] = ""
    rt.tune("workload", rt_workload_drivers_off=["irdma"], rt_allow_disruption=True)
    assert ("sys/module/irdma" in machine, "sys/module/ice" in machine) == (False, True)
