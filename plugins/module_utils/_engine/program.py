"""The command line of the engine as it is installed on hosts."""

from __future__ import annotations

import argparse
import sys

from .._errors import UNEXPECTED, RtError
from .._machine.fixture import open_host
from .._machine.kernel import argument_matches, live_arguments
from .core import state
from .services import unattended

# The commands that apply run-time settings. Our own units check the rescue switch as well, but another init system
# and a drop-in for a user's service cannot.
_STOPPED_BY_RESCUE_SWITCH = ("boot", "event", "hold", "listen", "mark", "make-functions", "watch-guest-irqs")


def main() -> None:
    parser = argparse.ArgumentParser(description="Started by the units of quietcore.linux.")
    parser.add_argument(
        "command",
        choices=[
            "boot",
            "event",
            "hold",
            "mark",
            "undo",
            "measure",
            "tidy",
            "listen",
            "make-functions",
            "watch-guest-irqs",
            "watch-trial",
            "end-trial",
            "await-packages",
            "update-kernel",
        ],
    )
    parser.add_argument("--root")
    parser.add_argument("--slot")
    parser.add_argument("--token")
    parser.add_argument("--seconds", type=int)
    arguments = parser.parse_args()
    try:
        host = open_host(arguments.root)
        is_switched_off = any(argument_matches(word, ["quietcore.off"]) for word in live_arguments(host))
        if is_switched_off and arguments.command in _STOPPED_BY_RESCUE_SWITCH:
            print("nothing was set, since the kernel's command line has quietcore.off")
        elif arguments.command in ("hold", "listen"):
            from .services.sockets import hold, listen

            (hold if arguments.command == "hold" else listen)(host)
        elif arguments.command == "mark":
            unattended.renew_marks(host)
        elif arguments.command in ("make-functions", "watch-guest-irqs"):
            from .services.guest_devices import make_functions, watch_interrupts

            sys.exit(0 if (make_functions if arguments.command == "make-functions" else watch_interrupts)(host) else 1)
        elif arguments.command in ("watch-trial", "end-trial"):
            from .trial import keeper

            (keeper.watch if arguments.command == "watch-trial" else keeper.at_shutdown)(host)
        elif arguments.command in ("await-packages", "update-kernel"):
            from .trial.kernel_updates import select_update, wait_for_packages

            (wait_for_packages if arguments.command == "await-packages" else select_update)(host)
        elif arguments.command == "undo":
            from .services import undo

            undo.wait_and_undo(host, arguments.token, arguments.seconds)
        elif arguments.command in ("measure", "tidy"):
            from .._measure import folder, runner, tracing

            (runner.run_job if arguments.command == "measure" else tracing.tidy)(folder.Folder(host, arguments.slot))
        else:
            if arguments.command == "event":
                from .services.sockets import drain_events

                drain_events()
            sys.exit(0 if unattended.reapply(host, arguments.command) else 1)
    except (RtError, OSError) as error:
        sys.exit(str(error))
    except UNEXPECTED as error:
        sys.exit(state.unexpected(open_host(arguments.root), error))
