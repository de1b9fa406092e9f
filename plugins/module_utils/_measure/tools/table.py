"""The measuring tools, by the names that inventories use."""

from __future__ import annotations

from . import custom, cyclictest, hwlatdetect, oslat, round_trip, timerlat

TOOLS = {
    "rtla-timerlat": timerlat.TOOL,
    "hwlatdetect": hwlatdetect.TOOL,
    "oslat": oslat.TOOL,
    "cyclictest": cyclictest.TOOL,
    round_trip.NAME: round_trip.TOOL,
    custom.NAME: custom.TOOL,
}
