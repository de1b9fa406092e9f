"""The folder of a detached measurement."""

import os
from contextlib import suppress

from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure.folder import Folder


def test_it_is_removed_while_systemd_opens_its_log_again(machine, monkeypatch):
    folder = Folder(FixtureHost(str(machine.root)), "peer")
    folder.save("result", {})
    log, rmdir = folder.host.path(folder.log), os.rmdir

    def after_the_log(*arguments, **options):
        with suppress(FileNotFoundError):
            open(log, "a").close()
        rmdir(*arguments, **options)

    monkeypatch.setattr(os, "rmdir", after_the_log)
    folder.remove()
    assert not (machine.root / "var/lib/quietcore").exists()
