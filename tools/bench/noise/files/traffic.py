"""Sends 64 UDP flows to an address, so that every queue is used."""

import socket
import sys
import time

for flow in range(64):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for _packet in range(10):
            sender.sendto(bytes(500), (sys.argv[1], 5000 + flow))
    time.sleep(0.01)
