"""What assess and the other playbooks cost, each as a user runs it."""

import json

from .costs import WORK, each_further, isolate_by_hand, play_on, reboot, untuned

ASSESS = "quietcore.linux.assess"
SMALL = {"cpus": 32, "irqs": 300}
# The table's columns: the number of hosts, and each host's machine.
SITES = {"one": (1, SMALL), "ten": (10, SMALL), "large": (1, {"cpus": 320, "irqs": 3000})}
VARIABLES = {"rt_max_latency_us": 70, "rt_verify_duration": 1, "rt_revert_confirm": True}
ASSESS_ROWS = (
    "| `assess`, for each further host, with no engine installed | {assess_cost_in_pings:.2f} pings | above 1.5 |",
    "| `assess`, 20 → 200 hosts; 32 → 320 CPUs; 300 → 3,000 IRQs | {assess_growth_10x_hosts:.1f}; "
    "{growth_10x_assess_cpus:.1f}; {growth_10x_assess_irqs:.1f} times the CPU time | above 12 |",
    "| `report.html` of assessments, 50 → 500 hosts; 32 → 320 CPUs; 300 → 3,000 IRQs | {growth_10x_page_hosts:.1f}; "
    "{growth_10x_page_cpus:.1f}; {growth_10x_page_irqs:.1f} times the CPU time | above 12 |",
)


def assess(ping):
    """Return what assess costs on hosts that have no engine. `ping` is a ping's CPU seconds for each further host."""
    machine = isolate_by_hand(untuned("by-hand", **SMALL))
    before = machine.snapshot()
    variables = {"rt_report_dir": str(WORK / "assessments")}
    each, *_runs = each_further(ASSESS, machine, 1, 40, variables=variables)
    _slope, twenty, many = each_further(ASSESS, machine, 20, 200, variables=variables)
    assert machine.snapshot() == before
    assert json.loads((WORK / "assessments/host199/assessment.json").read_text())["findings"]
    return {"assess_cost_in_pings": each / ping, "assess_growth_10x_hosts": many.cpu / twenty.cpu}


def life_cycle(name, hosts, shape):
    """Take new fake machines from their first plan to their revert, and return each playbook's cost."""
    machines = [untuned(f"{name}{number}", **shape) for number in range(hosts)]
    reports = WORK / f"reports-{name}"
    costs = {}

    def run(playbook):
        variables = {**VARIABLES, "rt_report_dir": str(reports)}
        costs[playbook] = play_on(f"quietcore.linux.{playbook}", machines, variables=variables)

    run("plan")
    run("tune")
    for machine in machines:
        reboot(machine)
    run("verify")
    run("capture")
    (reports / "report.html").unlink()
    run("report")
    assert f"host{hosts - 1}" in (reports / "report.html").read_text()
    for number in range(hosts):
        assert json.loads((reports / f"host{number}/latency.json").read_text())["passed"]
        assert (reports / f"host{number}/machine.tar.gz").exists()
    run("revert")
    assert not any("etc/systemd/system/quietcore.service" in machine for machine in machines)
    return costs


def print_assess_rows(figures):
    """Print the rows about assess and its page, for the table of costs in docs/performance.md."""
    for row in ASSESS_ROWS:
        print(row.format(**figures))


def table(ping):
    """Print the rows of the playbooks' table in docs/performance.md, and return each playbook's cost in pings."""
    one, ten, large = (life_cycle(name, *site) for name, site in SITES.items())
    # For a playbook that does next to nothing for a host, noise can make the slope negative.
    pings = {playbook: max(ten[playbook].cpu - one[playbook].cpu, 0) / 9 / ping for playbook in one}
    for playbook, small in one.items():
        cells = [
            "A first `tune`" if playbook == "tune" else f"`{playbook}`",
            f"{small.cpu:.1f}",
            *(f"{site[playbook].cpu:.1f}: {site[playbook].cpu / small.cpu:.1f} times" for site in (ten, large)),
            f"{pings[playbook]:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return {f"{'first_' * (playbook == 'tune')}{playbook}_cost_in_pings": each for playbook, each in pings.items()}
