#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: assess
short_description: Judge what a host is running
description:
  - Writes assessment.json and suggested.yml on the controller. It writes nothing on the host, and needs no variables.
  - Follow it with M(quietcore.linux.report) to see what it found, and to write report.html.
author: quietcore.linux maintainers (!UNKNOWN)
options: {}
"""

EXAMPLES = r"""
- name: Look for what costs latency
  quietcore.linux.assess:
"""

RETURN = r"""
#
"""
