"""A made-up assessment and plan, for the page."""

from ansible_collections.quietcore.linux.plugins.plugin_utils._report.files import host_folder, write_report


def write_host(report_dir, host, cpus=8, text="x", firmware="2.1", irq_cpu=0):
    """Write the reports of a machine with two threads a core. `text` goes wherever a user's text can."""
    cores = [[cpu, cpu + cpus // 2] for cpu in range(cpus // 2)]
    isolated = [cpu for core in cores[2:] for cpu in core] or [1]

    def split(size):
        return [[cpu for core in cores[start : start + size] for cpu in core] for start in range(0, len(cores), size)]

    machine = {
        "kernel": {"release": "6.1.0-9-rt-amd64", "realtime": True, "cmdline": [text]},
        **{"board": "R760", "firmware": firmware, "cores": cores, "isolated_cpus": isolated, "caches": split(8)},
        **{key: {str(index): part for index, part in enumerate(split(80))} for key in ("sockets", "numa_nodes")},
        "uses": {str(cpu): "isolated" if cpu in isolated else "housekeeping" for cpu in range(cpus)},
        "users": [{"kind": kind, "name": text, "cpus": isolated[:2]} for kind in ("guest", "service", "irq pin")],
        "irqs": [{"cpus": [irq_cpu], "names": ["eth0"] * 40}, {"cpus": isolated[:1], "names": [text]}],
    }
    findings = [
        {"id": name, "severity": severity, "what": f"a {name} finding {text}", "why": text, "fix": text}
        for name, severity in (("slow", "low"), ("grave", "high"))
    ]
    unchecked = [{"id": "idle", "what": "the idle states", "why": text}]
    setting = {"concern": "power", "state": "drift", "wanted": text, "stored": text, "running": None, "note": ""}
    settings = [{**setting, "target": f"knob{n}", "why": f"the reason of knob {n}", "variable": ""} for n in range(60)]
    folder = host_folder(report_dir, host)
    assessment = {"checked": 9, "findings": findings, "not_checked": unchecked, "machine": machine}
    write_report(folder / "assessment.json", assessment)
    write_report(folder / "plan.json", {"settings": settings, "warnings": [text], "boot_args": [], "machine": machine})
