"""The manual's example for the tool custom, run for real as an ordinary process."""

import re
import runpy

import yaml
from ansible_collections.quietcore.linux.plugins.plugin_utils._verify.comparison import figure_of
from lab.places import PROJECT

EXAMPLE = PROJECT / "examples/loop_work/loop_work.py"


def test_the_walk_visits_every_cache_line_once():
    example = runpy.run_path(EXAMPLE)
    visited = []

    class Watched(list):
        def __getitem__(self, index):
            visited.append(index)
            return super().__getitem__(index)

    example["work"](Watched(example["make_ring"](64)))
    assert visited != sorted(visited) == list(range(0, 8192, 8))


def test_verify_measures_the_example_with_the_manuals_variables(rt):
    blocks = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/comparing.md").read_text(), re.DOTALL)
    (own,) = (yaml.safe_load(block)["rt_verify_custom"] for block in blocks if "loop_work" in block)
    rt.settle()
    ran = rt.verify(rt_verify_tools="custom", rt_verify_custom={**own, "binary": str(EXAMPLE)}, rt_max_latency_us=10**6)
    assert not ran.error
    (run,) = rt.report("latency")["runs"]
    (raw,) = (path.read_text() for path in rt.folder.glob("node1/runs/default/raw/*") if "passes" in path.read_text())
    printed = yaml.safe_load(raw.replace(" us", ""))
    # No machine follows 65,536 pointers in less than a nanosecond each.
    assert 65 < figure_of(run, "max") == printed["median"] <= printed["worst"]
