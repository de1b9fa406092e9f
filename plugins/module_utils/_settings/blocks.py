from __future__ import annotations

import re
from typing import NamedTuple


class Block(NamedTuple):
    """Our lines in a file, between two marks.

    The block brings its own leading newline, so that a file without a final newline gets its exact bytes back. At the
    top of a file the block is found without that newline, since editors drop an empty first line.
    """

    begin: str
    end: str

    def taken_from(self, text: str) -> str:

        def gap(block: re.Match[str]) -> str:
            """Return the newline, if any, that keeps the lines before and after a removed block apart."""
            before = text[: block.start()]
            after = text[block.end() :]
            return "\n" if after and before and not before.endswith("\n") else ""

        return re.sub(rf"(?:\A|\n){re.escape(self.begin)}\n.*?{re.escape(self.end)}(\n|\Z)", gap, text, flags=re.DOTALL)

    def lines_in(self, text: str) -> str | None:
        block = re.search(rf"(?:\A|\n){re.escape(self.begin)}\n(.*?){re.escape(self.end)}(\n|\Z)", text, re.DOTALL)
        return block[1] if block else None

    def added_to(self, text: str, lines: str) -> str:
        """Return a file's text with our block at its end, holding these lines, in place of any earlier block."""
        return f"{self.taken_from(text)}\n{self.begin}\n{lines}{self.end}\n"


OWN_BLOCK = Block("# BEGIN quietcore.linux", "# END quietcore.linux")
