#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: capture
short_description: Save a machine as one archive, for planning without it
description:
  - Writes machine.tar.gz into the host's folder of reports. Give that file as rt_sysroot.
  - latest-capture.json beside it says which capture an audit may take. Keep that file out of version control.
  - It needs only a POSIX shell on the host, and writes nothing there.
author: quietcore.linux maintainers (!UNKNOWN)
options: {}
"""

EXAMPLES = r"""
- name: Save this machine
  quietcore.linux.capture:
"""

RETURN = r"""
#
"""
