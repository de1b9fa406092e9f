#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: measure
short_description: Run one stage of a latency measurement
description:
  - The role rt_verify runs the stages in their order. A measurement goes on if the connection is lost.
  - It reads the rt_ variables of the host. Follow it with M(quietcore.linux.report) to see what it found.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  stage:
    description:
      - V(announce) withdraws the last verdict, so that no later failure can leave it standing.
      - V(prepare) checks that the tuning is live, V(start) starts the tools, and V(wait) waits for them.
      - V(judge) writes latency.json, and fails over the limit. V(page) writes report.html for all hosts.
      - V(hold) counts a judged measurement as failed until V(release), around tasks that must succeed too.
      - V(start_helper) and V(stop_helper) are delegated to a peer, or to a guest's hypervisor.
      - After a failed gate, V(check_helper), V(start_search) and V(wait_search) look for the cause in a second run.
      - V(start_watch), V(read_counts), V(read_waits) and V(stop_watch) are delegated to a guest's hypervisor.
    type: str
    choices: [announce, prepare, start_helper, start, wait, stop_helper, check_helper, start_search, wait_search,
      start_watch, read_counts, read_waits, stop_watch, judge, hold, release, page]
    required: true
  helper:
    description: The part that the delegated host plays.
    type: str
    choices: [peer, hypervisor]
"""

EXAMPLES = r"""
- name: Measure, where no peer or hypervisor takes part
  quietcore.linux.measure:
    stage: "{{ item }}"
  loop: [prepare, start, wait, judge]
"""

RETURN = r"""
measure:
  description: There is something to measure. In check mode or a container there is not.
  type: bool
  returned: from V(prepare), when true
watcher:
  description: The hypervisor that watches this guest's vCPUs.
  type: str
  returned: from V(prepare), for a guest whose hypervisor can be used
explain:
  description: A run is over a limit, and a second run can look for the cause.
  type: bool
  returned: from V(wait), when true
searching:
  description: The second run has been asked for, so V(wait_search) has to follow.
  type: bool
  returned: from V(start_search), when true
rt_result:
  description: The value of that variable without the last verdict.
  type: dict
  returned: from V(announce), unless tags leave the role out
held:
  description: A verdict is kept back, so V(release) has to follow.
  type: bool
  returned: from V(hold), when true
imported:
  description: The variable rt_verify_from names an output, so V(judge) is the next stage.
  type: bool
  returned: from V(prepare), when true
"""
