"""Cuts a fake machine's power at one of the writes of a run."""

import os
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

from ansible_collections.quietcore.linux.plugins.module_utils._machine.host import Host
from fake import libvirt


class PowerCut(BaseException):
    """Nothing in the engine catches this."""


@contextmanager
def counting_writes(machine, cut_at=None):
    """Give the list of writes that outlast a boot. The one numbered `cut_at` never happens, nor does any later one."""
    writes = []
    binding = libvirt.binding()

    def is_on_disk(_draft, target):
        return str(target).startswith(str(machine.root)) and not str(target).startswith(f"{machine.root}/stubs")

    def guard(owner, name, counts=lambda *_arguments: True):
        real = getattr(owner, name)

        def guarded(*arguments, **options):
            if counts(*arguments):
                if len(writes) == cut_at:
                    raise PowerCut
                writes.append(name)
            return real(*arguments, **options)

        return mock.patch.object(owner, name, guarded)

    guards = [
        guard(os, "replace", is_on_disk),
        guard(Host, "append"),
        guard(Host, "remove"),
        guard(Host, "run", lambda _host, *argv: not {"show", "--show"} & set(argv)),
        guard(binding.virConnect, "defineXML"),
        guard(binding.virDomain, "setAutostart"),
    ]
    with ExitStack() as stack, suppress(PowerCut):
        for one in guards:
            stack.enter_context(one)
        yield writes
