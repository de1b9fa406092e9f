"""The command line of the engine as it is installed on hosts."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module
from typing import NamedTuple

from .._errors import UNEXPECTED, RtError
from .._machine.fixture import open_host
from .._machine.kernel import argument_matches, live_arguments
from .core.documents import unexpected


class EngineCommand(NamedTuple):
    """The function behind a command word. It takes the host, or a --slot's folder, and fails by returning False."""

    # Loaded only for its own commands, since the engine is compiled at every run.
    module: str
    function: str
    options: tuple[str, ...] = ()
    # It applies run-time settings, so the rescue switch stops it. Our own units check that switch as well, but
    # another init system and a drop-in for a user's service cannot.
    tunes: bool = False


# Installed units hold these words.
COMMANDS = {
    "boot": EngineCommand("services.unattended", "reapply", tunes=True),
    "event": EngineCommand("services.unattended", "reapply_after_event", tunes=True),
    "mark": EngineCommand("services.unattended", "renew_marks", tunes=True),
    "hold": EngineCommand("services.sockets", "hold", tunes=True),
    "listen": EngineCommand("services.sockets", "listen", tunes=True),
    "make-functions": EngineCommand("services.guest_devices", "make_functions", tunes=True),
    "watch-guest-irqs": EngineCommand("services.guest_devices", "watch_interrupts", tunes=True),
    "undo": EngineCommand("services.undo", "wait_and_undo", options=("token", "seconds")),
    "measure": EngineCommand("._measure.runner", "run_job"),
    "tidy": EngineCommand("._measure.tracing", "tidy_after_runner"),
    "watch-trial": EngineCommand("trial.keeper", "watch"),
    "watch-kubelet": EngineCommand("services.kubelet", "prove"),
    "end-trial": EngineCommand("trial.keeper", "at_shutdown"),
    "await-packages": EngineCommand("trial.kernel_updates", "wait_for_packages"),
    "update-kernel": EngineCommand("trial.kernel_updates", "select_update"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Started by the units of quietcore.linux.")
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("--root")
    parser.add_argument("--slot")
    parser.add_argument("--token")
    parser.add_argument("--seconds", type=int)
    arguments = parser.parse_args()
    command = COMMANDS[arguments.command]
    try:
        host = open_host(arguments.root)
        if command.tunes and any(argument_matches(word, ["quietcore.off"]) for word in live_arguments(host)):
            print("nothing was set, since the kernel's command line has quietcore.off")
            return
        run = getattr(import_module(f".{command.module}", __package__), command.function)
        subject: object = host
        if arguments.slot:
            from .._measure.folder import Folder

            subject = Folder(host, arguments.slot)
        if run(subject, **{name: getattr(arguments, name) for name in command.options}) is False:
            sys.exit(1)
    except (RtError, OSError) as error:
        sys.exit(str(error))
    except UNEXPECTED as error:
        sys.exit(unexpected(open_host(arguments.root), error))
