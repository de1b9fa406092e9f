"""The paths of the files whose presence says that something is under way on a host."""

from ..._machine.folders import ORIGINALS, RUN

# Exists from before a host is drained until it is undrained, so that an interrupted rollout can be resumed.
IN_TURN = f"{ORIGINALS}/in-turn"
# The hosts whose turn comes before this one's. This host's own reboot removes the file.
AHEAD = f"{RUN}/hosts-ahead.json"
# The network plan to go back to, until the controller has confirmed that it still gets through.
UNDO = f"{ORIGINALS}/network.undo"
# The boot to return to, until the new one has been kept.
TRIAL = f"{ORIGINALS}/boot.trial"
# This boot has returned from a trial, and runs the old tuning.
FALLEN_BACK = f"{RUN}/fallen-back"
