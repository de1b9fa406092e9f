"""The folder of a detached measurement."""

import os
import signal
from contextlib import suppress

import pytest
from ansible_collections.quietcore.linux.plugins.module_utils._machine.fixture import FixtureHost
from ansible_collections.quietcore.linux.plugins.module_utils._measure import job, runner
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


def test_an_unknown_step_is_an_error_and_deletes_nothing(machine):
    folder = Folder(FixtureHost(str(machine.root)), job.OWN_SLOT)
    folder.save("result", {"runs": [], "fault": "stopped"})
    with pytest.raises(ValueError, match="no step 'collect'"):
        job.answer(folder.host, {"slot": job.OWN_SLOT, "step": "collect"}, b"")
    assert folder.load("result") == {"runs": [], "fault": "stopped"}


def test_a_runner_that_crashes_counts_as_running_until_it_has_said_why(machine, monkeypatch):
    folder = Folder(FixtureHost(str(machine.root)), job.OWN_SLOT)
    folder.save("request", {"priority": None})
    monkeypatch.setattr(signal, "signal", lambda *_arguments: None)
    with pytest.raises(KeyError, match="job"):
        runner.run_job(folder)
    assert folder.is_running()
