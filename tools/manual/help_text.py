"""Reads what the programs print for --help, and the table of settings."""

import re
import subprocess
from dataclasses import dataclass, field

# "-o, --output FILE", "--[no-]quiet" or "--from WHEN, --to WHEN"
FLAG = re.compile(r"(?:(-\w), )?--(\[no-\])?([a-z-]+)(?: ([A-Z\[][^\s,]*))?")
OPTION_LINE = re.compile(rf"  (?P<heading>(?:{FLAG.pattern},? ?)+)(?P<text>.*)")


@dataclass
class Setting:
    flag: str
    argument: str
    variable: str
    fallback: str
    accepts: str
    choices: list[str]


@dataclass
class Flag:
    names: list[str]
    argument: str
    text: str
    choices: list[str]

    @property
    def takes_file(self) -> bool:
        return self.argument.startswith("FILE")

    @property
    def takes_folder(self) -> bool:
        return self.argument.startswith("FOLDER")


@dataclass
class Option:
    """One entry of a help text, which may name several flags."""

    heading: str
    text: str
    group: str  # the title of the group that it starts, or nothing


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    # Paragraphs before and after the options. An example's lines are indented.
    before: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        """What it takes literally, such as `pause`."""
        return re.findall(r"(?<=[ \[])[a-z]+\b", self.usage.partition(self.name)[2])

    @property
    def takes_command(self) -> bool:
        return " COMMAND" in self.usage

    @property
    def takes_files(self) -> bool:
        return bool(re.search(r"FILE\.\.\.| BEFORE", self.usage))


def output_of(*argv: str) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_settings(program: str) -> list[Setting]:
    rows = (line.split("\t") for line in output_of(program).splitlines())
    return [Setting(a, b, c, d, e, choices.split()) for a, b, c, d, e, choices in rows]


def _choices(name: str, argument: str, text: str, settings: list[Setting]) -> list[str]:
    if argument == "TYPE" and (listed := re.match(r"(\w+, )+\w+ or \w+", text)):
        return re.split(", | or ", listed[0])
    same = (row for row in settings if argument and (row.flag, row.argument) == (name, argument))
    return next((row.choices for row in same), [])


def _flags(options: list[Option], settings: list[Setting]) -> list[Flag]:
    flags = {"--help": Flag(["--help"], "", "Show the options", [])}
    for option in options:
        for letter, negatable, word, argument in FLAG.findall(option.heading):
            name = f"--{word}"
            names = [*filter(None, [letter]), name]
            choices = _choices(name, argument, option.text, settings)
            flags.setdefault(name, Flag(names, argument, option.text, choices))
            if negatable:
                flags[f"--no-{word}"] = Flag([f"--no-{word}"], "", f"The opposite of {name}", [])
    return list(flags.values())


def parse(name: str, summary: str, text: str, settings: list[Setting]) -> Command:
    usage, *lines = text.splitlines()
    command = Command(name, summary, usage.removeprefix("Usage: "))
    before: list[str] = []
    after: list[str] = []
    group = ""
    for line in lines:
        if entry := OPTION_LINE.match(line):
            command.options.append(Option(entry["heading"].strip(), entry["text"].strip(), group))
            group = ""
        elif command.options and re.fullmatch(r"[A-Z][a-z ]+:", line):
            group = line
        elif command.options and line.startswith("    "):
            command.options[-1].text = f"{command.options[-1].text} {line.strip()}".strip()
        elif line != "Options:":
            (after if command.options else before).append(line)
    command.before, command.after = (
        [part for part in "\n".join(prose).strip("\n").split("\n\n") if part]
        for prose in (before, after)
    )
    command.flags = _flags(command.options, settings)
    return command


def read_subcommands(program: str, settings: list[Setting]) -> tuple[str, list[Command]]:
    """What `ringprof` says that it is, and its subcommands."""
    overview = output_of(program, "--help")
    commands = [
        parse(name, summary, output_of(program, name, "--help"), settings)
        for name, summary in re.findall(r"^  ([a-z][a-z-]*) +(.*)", overview, re.MULTILINE)
    ]
    return overview.splitlines()[1].rstrip("."), commands
