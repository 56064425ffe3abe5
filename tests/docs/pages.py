"""The manual's pages, and the fenced blocks in them."""

import re
from typing import NamedTuple

from cli.harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    label: str  # what follows the language: a file's name, or "setup"
    text: str


def blocks_of(page):
    return [
        Block(*info.partition(" ")[::2], re.sub(f"(?m)^{indent}", "", text))
        for indent, info, text in FENCE.findall(page.read_text())
    ]


def prose_of(page):
    return FENCE.sub("", page.read_text())
