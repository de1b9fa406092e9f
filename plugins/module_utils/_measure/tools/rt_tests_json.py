"""The JSON that cyclictest and oslat write. Its shape is checked here, so that the tools' readers can rely on it."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from ..._errors import RtError
from .output import DIGITS, Output, several_runs_error
from .result import ThreadResult

MARK = r'"(?:file_version|num_threads|cycles)":'
_START = re.compile(r'\{\s*"(?:file_version|cmdline:?|end_time|num_threads|thread)"')
_COMMAND = re.compile(r'^([ \t]*"cmdline:?": *)"(.*)",[ \t]*$', re.MULTILINE)


def split_off(text: str) -> tuple[str, dict[str, Any]]:
    """Split an output into its text, with blank lines where the JSON was, and its parsed JSON (empty if none)."""
    if not (mark := re.search(MARK, text)):
        return text, {}
    if not (start := _START.search(text)) or start.start() > mark.start():
        raise Output("rt-tests", text, {}).damaged(mark.start())
    before = text[: start.start()]
    # The tools do not escape their own command line, and print the average of no samples as nan.
    mended = _COMMAND.sub(lambda line: f"{line[1]}{json.dumps(line[2])},", text[start.start() :])
    mended = before + re.sub(r'(?<="avg":) *-?nan\b', "0", mended)
    try:
        document, end = json.JSONDecoder(object_pairs_hook=_dict_refusing_repeated_keys).raw_decode(mended, len(before))
    except json.JSONDecodeError as error:
        raise Output("rt-tests", mended, {}).damaged(min(error.pos, len(mended.rstrip()) - 1)) from error
    except (ValueError, RecursionError) as error:
        raise _malformed_error("it is nested too deeply, or has a number that is too long") from error
    if re.search(MARK, mended[end:]):
        raise several_runs_error("in JSON")
    threads = document.get("thread")
    if not isinstance(threads, dict) or not threads or len(threads) != document.get("num_threads"):
        raise _malformed_error('"thread" does not have the number of threads that "num_threads" gives')
    if not all(re.fullmatch(DIGITS, key) and isinstance(thread, dict) for key, thread in threads.items()):
        raise _malformed_error('"thread" does not hold numbered threads')
    return before + "\n" * mended.count("\n", len(before), end) + mended[end:], document


def _malformed_error(problem: str) -> RtError:
    return RtError(f"the output's JSON is cut off or malformed: {problem}.")


def _dict_refusing_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise _malformed_error("a key is given twice")
    return entries


def _is_figure(value: object, lowest: int = 0) -> bool:
    """Tell whether a JSON value is a number from `lowest` up, of a plausible size."""
    return isinstance(value, (int, float)) and not isinstance(value, bool) and lowest <= value < 10**20


def threads_in(document: dict[str, Any], *figures: str, bucket: str = DIGITS) -> list[dict[str, Any]]:
    """Return the threads of rt-tests' JSON in order, after checking that the keys in `figures` hold numbers."""
    threads = []
    # A program that sorts keys puts 10 before 2.
    for key in sorted(document.get("thread", ()), key=int):
        thread = document["thread"][key]
        for name in ("cpu", *figures):
            # Before its first sample, a thread's minimum can be -1.
            if not _is_figure(thread.get(name), lowest=-1 if name in ("cpu", "min") else 0):
                raise _malformed_error(f'"{name}" of thread {key} is {thread.get(name)!r:.40}, where a number belongs')
        histogram = thread.get("histogram", {})
        if not isinstance(histogram, dict) or not all(
            re.fullmatch(bucket, us) and _is_figure(count) and isinstance(count, int) for us, count in histogram.items()
        ):
            raise _malformed_error(f'"histogram" of thread {key} does not map latencies to numbers of samples')
        threads.append(thread)
    return threads


def same_run(output: Output, in_json: list[ThreadResult], in_text: list[ThreadResult]) -> list[ThreadResult]:
    """Return the threads of a run that has printed text, JSON or both. Where the two differ, they are two runs."""
    if in_json and in_text and [one["max_us"] for one in in_json] != [one["max_us"] for one in in_text]:
        raise output.several_runs_error()
    return in_json or in_text


def failure_in(document: dict[str, Any]) -> str:
    """Return a phrase about the non-zero return code in rt-tests' JSON, or an empty string."""
    return f"its return_code is {document['return_code']!r:.20}" if document.get("return_code") else ""


def seconds_in(document: dict[str, Any]) -> float | None:
    """Return the time from the run's start to its end. None where the JSON has no times that can be read."""
    with suppress(ValueError):
        start, end = (
            datetime.strptime(str(document.get(key)), "%a, %d %b %Y %H:%M:%S %z") for key in ("start_time", "end_time")
        )
        return (end - start).total_seconds() if end >= start else None
    return None


def version_in(document: dict[str, Any]) -> str | None:
    version = str(document.get("rt_test_version:") or document.get("rt_test_version") or "")
    return version if re.fullmatch(r"[\w.-]{1,40}", version) else None
