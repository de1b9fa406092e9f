"""A real-time task: `poller` makes no system call, and `periodic` wakes every millisecond."""

import gc
import sys
import time

gc.disable()
while sys.argv[1] == "poller":
    pass
while True:
    time.sleep(0.001)
