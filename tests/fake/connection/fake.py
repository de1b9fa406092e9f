"""A connection to a fake machine. It is Ansible's local one, under a name with which a host may be rebooted."""

import re

from ansible.plugins.connection.local import Connection as Local
from fake import kubelet
from fake.machine import FakeMachine

DOCUMENTATION = """
name: fake
short_description: Run commands here, for a fake machine in a folder
description: For tests. It does not work without that folder.
author: quietcore.linux maintainers
options:
  root:
    description: The fake machine's folder.
    required: true
    vars: [{name: rt_fixture_root}]
  become_success_timeout:
    description: Not used, but the local connection reads it.
    default: 10
  become_strip_preamble:
    description: Not used, but the local connection reads it.
    default: true
extends_documentation_fragment: [connection_pipelining]
"""


class Connection(Local):
    transport = "fake"

    def reset(self):
        """Do nothing, since no connection is held open."""

    def exec_command(self, cmd, in_data=None, sudoable=True):
        machine = FakeMachine(self.get_option("root"))
        assert not re.search(r"\bshutdown\b|(?<!/stubs/)\breboot\b", cmd), "a test would reboot the real machine"
        # The stand-in for reboot lacks the libraries that the one for the kubelet needs.
        restarts_kubelet = "/stubs/reboot" in cmd and "kubelet" in machine.state
        if restarts_kubelet:
            kubelet.boot(machine)
        result = super().exec_command(cmd, in_data, sudoable)
        if restarts_kubelet:
            kubelet.start(machine)
        return result
