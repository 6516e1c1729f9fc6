"""The commands and their flags, as print_commands.c prints them from the tables of options."""

from __future__ import annotations

import json
from dataclasses import dataclass


@dataclass
class Flag:
    name: str
    letter: str
    argument: str
    label: str
    description: str
    heading: str | None
    choices: list[str]
    setting: dict[str, str] | None  # its variable, fallback, and what it accepts

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]

    @property
    def takes_file(self) -> bool:
        return self.argument.startswith("FILE")

    @property
    def takes_folder(self) -> bool:
        return self.argument.startswith("FOLDER")


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    description: str
    epilogue: str | None
    completes: str | None
    flags: list[Flag]


def read(text: str) -> list[Command]:
    """The subcommands of `ringprof`, and last ringprof-exporter."""
    return [
        Command(**{**command, "flags": [Flag(**flag) for flag in command["flags"]]})
        for command in json.loads(text)
    ]
