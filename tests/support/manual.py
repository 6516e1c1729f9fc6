"""The manual's pages, and the fenced blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import SOURCE

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
FENCE = re.compile(
    r"^(?:<!-- Not run: ([^\n]*) -->\n)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL
)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    reason_not_run: str | None

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(page):
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, found[2], found[3], found[1])
        for found in FENCE.finditer(text)
    ]


def prose(page):
    return FENCE.sub("", page.read_text())


BLOCKS = [block for page in PAGES for block in blocks(page)]
