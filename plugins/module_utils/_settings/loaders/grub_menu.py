"""Reading a generated grub.cfg: its entries, and which of them boots."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .base import Entry, release_in
from .grub_words import expand, split_words

LINUX = re.compile(r"linux(efi|16)?\s+\S+")
INITRD = re.compile(r"initrd(efi|16)?(?=\s)")
SAVED = "${saved_entry}"


@dataclass
class MenuItem:
    title: str = ""
    id: str = ""
    entry: Entry | None = None
    children: list[MenuItem] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


def parse_menu(config: str, variables: Mapping[str, str]) -> list[MenuItem]:
    stack = [MenuItem()]
    for line in map(str.strip, config.splitlines()):
        if line.startswith(("menuentry ", "submenu ")) and len(words := split_words(line)) > 2:
            ids = [after for word, after in zip(words, words[1:]) if word in ("$menuentry_id_option", "--id")]
            stack.append(MenuItem(words[1], ids[0] if ids else ""))
            stack[-2].children.append(stack[-1])
        elif line.endswith("{") and not line.startswith("#"):
            stack.append(MenuItem())
        elif line == "}" and len(stack) > 1:
            stack.pop()
        else:
            stack[-1].commands.append(line)
            if LINUX.match(line) and stack[-1].entry is None:
                linux, given = expand(line, variables)
                stack[-1].entry = Entry(release_in(linux[1]), linux[2:], given) if len(linux) > 1 else None
    return stack[0].children


def walk(items: list[MenuItem], prefix: str = "") -> Iterator[tuple[str, MenuItem]]:
    """Yield every menu item, also in submenus, with the path by which GRUB_DEFAULT selects it."""
    for item in items:
        yield prefix + item.id, item
        yield from walk(item.children, f"{prefix}{item.id}>")


def default_choice(config: str) -> str:
    choices = re.findall(r'^[ \t]*set default="(?!\$\{next_entry)(.*)"', config, re.MULTILINE)
    return str(choices[-1]) if choices else "0"


def default_item(config: str, variables: Mapping[str, str]) -> MenuItem | None:
    choice = default_choice(config)
    if choice == SAVED:
        choice = variables.get("saved_entry") or "0"
    items = parse_menu(config, variables)
    steps = choice.split(">")
    while items:
        step = steps.pop(0) if steps else "0"
        # Like GRUB, take the first item where the chosen one is gone.
        item = next((item for index, item in enumerate(items) if step in (str(index), item.id, item.title)), items[0])
        if not item.children:
            return item
        items = item.children
    return None
