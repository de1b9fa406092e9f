"""A NIC's port with SR-IOV for a fake machine, and a stand-in for ip. The sriov scenario has a real driver."""

import json
import re

PORT = "0000:af:00.0"
_DEVICES = "sys/bus/pci/devices"
_COUNT = f"{_DEVICES}/{PORT}/sriov_numvfs"


def function(number):
    return f"0000:af:01.{number}"


def add_port(machine, is_up=False, node=0, name="fh0"):
    """It can have eight VFs."""
    machine[f"{_DEVICES}/{PORT}/sriov_totalvfs"] = 8
    machine[f"{_DEVICES}/{PORT}/sriov_offset"], machine[f"{_DEVICES}/{PORT}/sriov_stride"] = 8, 1
    machine[f"{_DEVICES}/{PORT}/numa_node"] = node
    machine[f"{_DEVICES}/{PORT}/net/{name}/address"] = "02:00:00:00:af:00"
    machine.link(f"sys/class/net/{name}", f"{_DEVICES}/{PORT}/net/{name}")
    machine[f"sys/class/net/{name}/flags"] = "0x1003" if is_up else "0x1002"
    machine.link(f"sys/class/net/{name}/device", f"{_DEVICES}/{PORT}")
    machine[_COUNT] = 0
    machine.add_command("ip")


def rename(machine, old, new):
    (machine.root / f"sys/class/net/{old}").unlink()
    (machine.root / f"{_DEVICES}/{PORT}/net/{old}").rename(machine.root / f"{_DEVICES}/{PORT}/net/{new}")
    machine.link(f"sys/class/net/{new}", f"{_DEVICES}/{PORT}/net/{new}")


def add_function_interface(machine, number, is_up=False):
    """As the host's driver does for a VF. Gives the interface's name."""
    name = f"fh0v{number}"
    folder = f"{_DEVICES}/{function(number)}/net/{name}"
    machine[f"{folder}/flags"] = "0x1003" if is_up else "0x1002"
    machine.link(f"sys/class/net/{name}", folder)
    return name


def count(machine):
    return int(machine[_COUNT])


def set_count(machine, wanted):
    """As the kernel does, for a write or in a boot."""
    assert not (wanted and count(machine)), "the kernel changes a count only by way of 0"
    for number in range(count(machine)):
        (machine.root / f"{_DEVICES}/{PORT}/virtfn{number}").unlink()
        del machine[f"{_DEVICES}/{function(number)}"]
        (machine.root / f"sys/class/net/fh0v{number}").unlink(missing_ok=True)
    for number in range(wanted):
        folder = f"{_DEVICES}/{function(number)}"
        machine[f"{folder}/numa_node"] = machine[f"{_DEVICES}/{PORT}/numa_node"]
        machine[f"sys/kernel/iommu_groups/{100 + number}/type"] = ""
        machine.link(f"{folder}/iommu_group", f"sys/kernel/iommu_groups/{100 + number}")
        machine.link(f"{_DEVICES}/{PORT}/virtfn{number}", folder)
    machine[_COUNT] = wanted
    machine.update(functions=[{"vf": number, "spoofchk": True, "trust": False} for number in range(wanted)])


def bind(machine, number, driver):
    machine[f"sys/bus/pci/drivers/{driver}/bind"] = ""
    (machine.root / f"{_DEVICES}/{function(number)}/driver").unlink(missing_ok=True)
    machine.link(f"{_DEVICES}/{function(number)}/driver", f"sys/bus/pci/drivers/{driver}")


def ip(machine, arguments):
    functions = machine.state.get("functions", [])
    if "show" in arguments:
        return json.dumps([{"vfinfo_list": functions}])
    if flag := re.search(r"vf (\d+) (\w+) (on|off)", " ".join(arguments)):
        functions[int(flag[1])][flag[2]] = flag[3] == "on"
        machine.update(functions=functions)
    else:
        machine[f"sys/class/net/{arguments[3]}/flags"] = "0x1003"
    return ""
