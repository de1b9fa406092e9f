"""Reading a generated grub.cfg: its entries, and which of them boots."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from .base import Entry, release_in

LINUX = re.compile(r"linux(efi|16)?\s+\S+")


@dataclass
class Item:
    title: str = ""
    id: str = ""
    entry: Entry | None = None
    children: list[Item] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return []


def parse_menu(config: str) -> list[Item]:
    stack = [Item()]
    for line in map(str.strip, config.splitlines()):
        if line.startswith(("menuentry ", "submenu ")) and len(words := _words(line)) > 2:
            ids = [after for word, after in zip(words, words[1:]) if word in ("$menuentry_id_option", "--id")]
            stack.append(Item(words[1], ids[0] if ids else ""))
            stack[-2].children.append(stack[-1])
        elif line.endswith("{") and not line.startswith("#"):
            stack.append(Item())
        elif line == "}" and len(stack) > 1:
            stack.pop()
        else:
            stack[-1].commands.append(line)
            if LINUX.match(line) and stack[-1].entry is None and len(words := _words(line)) > 1:
                stack[-1].entry = Entry(release_in(words[1]), [word for word in words[2:] if not word.startswith("$")])
    return stack[0].children


def walk(items: list[Item], prefix: str = "") -> Iterator[tuple[str, Item]]:
    """Every item with the path by which GRUB_DEFAULT selects it."""
    for item in items:
        yield prefix + item.id, item
        yield from walk(item.children, f"{prefix}{item.id}>")


def default_item(config: str, saved: str | None) -> Item | None:
    choices = [
        value for value in re.findall(r'^[ \t]*set default="(.*)"', config, re.MULTILINE) if "next_entry" not in value
    ]
    choice = choices[-1] if choices else "0"
    if choice == "${saved_entry}":
        choice = saved or "0"
    items = parse_menu(config)
    steps = choice.split(">")
    while items:
        step = steps.pop(0) if steps else "0"
        # Like GRUB, take the first item where the chosen one is gone.
        item = next((item for index, item in enumerate(items) if step in (str(index), item.id, item.title)), items[0])
        if not item.children:
            return item
        items = item.children
    return None
