"""`meter.py COMMAND…` prints the CPU seconds of a command and all that it leaves behind, and its largest process in MB.

It stands between the benchmark and the command, since a child inherits its parent's peak memory.
"""

import ctypes
import os
import resource
import sys
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36

# SSH's masters and the server's sessions outlive their parents.
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
status = os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:])
with suppress(ChildProcessError):
    while True:
        os.wait()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("\n", usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))
