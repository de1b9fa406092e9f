"""A tool's output as people save it: behind a log's prefixes, under a prompt, and among other lines.

Every pattern that searches an output must take time in proportion to its length, however long a line is.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..._errors import RtError
from ..._machine.cpus import parse_cpus

# A count or a figure. One with more digits is damage.
DIGITS = "[0-9]{1,20}"
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[\d;?]*[A-Za-z]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B|[c=>78])|[\x00\x07\ufeff]")
_LONGEST_PREFIX = 200
_LONGEST_COMMAND = 4096
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Output(NamedTuple):
    """One tool's output, ready to be read. Its lines have the numbers that they have in the file."""

    tool: str
    # Without terminal codes, prefixes and the JSON.
    text: str
    # The JSON of a program of rt-tests, or nothing.
    document: dict[str, Any]
    # Where the tool's own lines start in the text.
    start: int = 0

    def damaged(self, position: int) -> RtError:
        """Return the error that calls the line at `position` in the text cut off or damaged."""
        number = self.text.count("\n", 0, position) + 1
        start = self.text.rfind("\n", 0, position) + 1
        shown = self.text[start : start + 120].partition("\n")[0].strip()
        return RtError(f"line {number} of the output of {self.tool} is cut off or damaged: {shown!r}.")

    def cut_off_error(self) -> RtError:
        last = self.text.rstrip().count("\n") + 1
        return RtError(f"the output of {self.tool} is cut off before its result ends, at line {last} or before.")

    def several_runs_error(self) -> RtError:
        return several_runs_error(f"of {self.tool}")

    def has_pattern(self, mark: str) -> bool:
        return bool(re.search(mark, self.text, re.MULTILINE))

    def marked(self, mark: str) -> Iterator[tuple[int, int]]:
        """Return where each line that holds the pattern `mark` starts and ends."""
        pattern = re.compile(mark, re.MULTILINE)
        end = -1
        while end < len(self.text) and (found := pattern.search(self.text, end + 1)):
            end = self.text.find("\n", found.start())
            end = len(self.text) if end < 0 else end
            yield self.text.rfind("\n", 0, found.start()) + 1, end

    def lines(self, mark: str, whole: str) -> Iterator[re.Match[str]]:
        """Yield a match of the pattern `whole` for each line that holds `mark`. Raises for a line that differs."""
        pattern = whole_line(whole)
        for start, end in self.marked(mark):
            if not (line := pattern.fullmatch(self.text, start, end)):
                raise self.damaged(start)
            yield line

    def line(self, mark: str, rest: str) -> re.Match[str] | None:
        """Match the only line that is `mark` and then `rest`, or return None. Raises if two lines hold `mark`."""
        if len(list(islice(self.marked(mark), 2))) > 1:
            raise self.several_runs_error()
        return next(self.lines(mark, f"(?:{mark}){rest}"), None)

    def is_cut_short(self, line: re.Match[str], last_column: str, width: int) -> bool:
        """Tell whether a line ends inside its last number, which the tool aligns to the right in `width` characters.

        Where an editor has squeezed the spaces, only the newline shows that the number is whole.
        """
        return len(last_column) < width and ("  " in line[0].strip() or line.end() == len(self.text))

    def ends_in_start_of(self, *beginnings: str) -> bool:
        """Tell whether the text stops in the first characters of a line that begins in one of these ways."""
        last = self.text[self.text.rfind("\n") + 1 :].strip()
        return last not in ("", "#") and any(beginning.startswith(last) for beginning in beginnings)

    def command(self, program: str) -> Command | None:
        """Find the command that made the output: in its JSON, or else the last one above its own lines."""
        if recorded := str(self.document.get("cmdline:") or self.document.get("cmdline") or ""):
            return Command("", " " + recorded[:_LONGEST_COMMAND].partition(" ")[2])
        above = self._replace(text=self.text[: self.start])
        spans = [span for span in above.marked(rf"\b{program}[ \t]+-") if span[1] - span[0] < _LONGEST_COMMAND]
        for start, end in reversed(spans[-20:]):
            before, options = re.split(rf"\b{program}(?=[ \t]+-)", self.text[start:end], maxsplit=1)
            words = re.split(r"[|;&#]|\d?>", re.sub("[\"']", "", options))[0].split()
            # A shell's variable, or a second line, may hold any option.
            if re.search(r"[$`\\]", "".join(words)):
                return None
            # A sentence about a command has words that belong to no option.
            if not any(one[0] != "-" and other[0] != "-" for one, other in zip(words, words[1:])):
                return Command(before, " " + " ".join(words))
        return None


class Command(NamedTuple):
    """A command line that an output shows."""

    # The prompt, and any program that started the tool.
    before: str
    options: str

    def value(self, short: str, long: str) -> str | None:
        """Return an option's value if that starts with a digit, "" if it has no such value, and None if it is absent.

        The letters that may precede `short` in one word are the options of rt-tests that take no value.
        """
        found = re.findall(rf" (?:-[mnqrsuvxzBMNRSU]*{short}|--{long}(?![\w-]))[ =]?(\d\S*)?", self.options)
        return found[-1] if found else None

    def integer(self, short: str, long: str) -> int | None:
        """Return the whole number that an option has on the command line, or None."""
        value = self.value(short, long) or ""
        return int(value) if re.fullmatch(DIGITS, value) else None

    def seconds(self, short: str) -> int | None:
        """Return the command's --duration in seconds, or None. `short` is that option's letter."""
        found = re.fullmatch(rf"({DIGITS})([smhd]?)", (self.value(short, "duration") or "").lower())
        return int(found[1]) * _SECONDS[found[2]] if found else None


def whole_line(pattern: str) -> re.Pattern[str]:
    """Compile a pattern for a whole line. It may be indented, and a terminal may have echoed Ctrl-C before it."""
    return re.compile(rf"[ \t]*(?:\^C[ \t]*)?(?:{pattern})[ \t]*")


def several_runs_error(what: str) -> RtError:
    return RtError(f"the output holds several runs ({what}), and each has its own maximum. Give one at a time.")


def listed_cpus(text: str | None) -> list[int] | None:
    """Read a list of CPUs that an output shows. None for one such as "all", which depends on the machine."""
    try:
        return sorted(set(parse_cpus(text or ""))) or None
    except RtError:
        return None


def plain_text(text: str) -> str:
    """Remove terminal codes, and end every line with a newline alone."""
    return re.sub(r"\r{1,2}\n|\r", "\n", _TERMINAL_CODES.sub("", text))


def without_prefixes(text: str, marks: list[str]) -> str:
    """Remove what a journal, a console or a pipeline has put before every line.

    The prefix is learnt from the lines that `marks` find, which have only spaces before them when a tool prints them.
    """
    # syslog writes a tab as #011, and web pages have spaces that do not break.
    text = text.replace("#011", "\t").replace("\u00a0", " ")
    shapes = Counter[str]()
    for found in (found for mark in marks for found in islice(re.finditer(mark, text, re.MULTILINE), 20)):
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if len(before) <= _LONGEST_PREFIX:
            shapes[_pattern_of_prefix(before.partition("{")[0].rstrip().removesuffix("^C").strip())] += 1
    shape = max(shapes, key=shapes.__getitem__, default="")
    return re.sub(rf"(?m)^[ \t]*{shape}", "", text) if shape else text


def _pattern_of_prefix(prefix: str) -> str:
    """Return a pattern for a prefix in which numbers, and the names of days and months, may change."""
    shape = ""
    for number, spaces, name, other in re.findall(r"(\s*\d+)|(\s+)|(\b[A-Z][a-z]{2}\b)|(.)", prefix):
        padding = r"[ \t]*" if shape else ""
        shape += rf"{padding}\d+(?!\d)" if number else r"[ \t]+" if spaces else r"\w{3}" if name else re.escape(other)
    return shape
