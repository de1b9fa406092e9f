# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: _run
short_description: Internal, a step of a playbook that must run whatever is wrong with a host
description:
  - Ansible loads a host's connection before any action, and fails the task if a variable of that is wrong. A task's
    loop is worked out before that, so the steps that keep the reports true are lookups. It can change in any release.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  _terms:
    description: The step.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Use a playbook, not this lookup
  ansible.builtin.import_playbook: quietcore.linux.audit
"""

RETURN = r"""
_raw:
  description: The step's problem, the summary of the run, a value for rt_result, or nothing.
  type: list
  elements: raw
"""

from ..plugin_utils._steps.bridge.lookup import StepLookup


class LookupModule(StepLookup):
    """Runs the step that its term names."""
