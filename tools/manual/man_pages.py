"""Writes the scdoc that fills the .scd.in files: from the commands' tables, and from ringprof.h."""

import re

from commands import Command


def _text(text: str) -> str:
    """One line of scdoc, in which what was between backticks is bold."""
    escaped = re.sub(r"[\\*_]|^[-#;|\[\]:]", r"\\\g<0>", " ".join(text.split()))
    # A leading dot starts a list in scdoc, or if escaped a roff macro. Empty bold text hides it.
    return re.sub(r"^\.", "**.", escaped).replace("`", "*")


def _literal(code: str) -> str:
    return "```\n" + code.replace("\\", "\\\\") + "\n```"


def _prose(paragraphs: list[str]) -> list[str]:
    """An indented paragraph is an example."""
    return [_literal(text) if text.startswith(" ") else _text(text) for text in paragraphs]


def _join(blocks: list[str]) -> str:
    return "\n\n".join(blocks)


def _paragraphs(text: str) -> list[str]:
    return _prose(text.rstrip().split("\n\n"))


def _options(command: Command) -> list[str]:
    blocks = []
    for flag in command.flags:
        if flag.heading:
            blocks += [_text(f"{flag.heading}:")]
        words = (f"*{_text(w)}*" if w[0] == "-" else f"_{_text(w)}_" for w in flag.label.split())
        blocks += [f"{' '.join(words)}\n\t{_text(flag.description)}"]
    return blocks + (_paragraphs(command.epilogue) if command.epilogue else [])


def _variables(command: Command) -> str:
    blocks = []
    for flag in command.flags:
        if setting := flag.setting:
            fallback = f", or else `{setting['fallback']}`" if setting["fallback"] else ""
            meaning = _text(f"As `--{flag.name}`: {setting['accepts']}")
            blocks += [_text(f"`{setting['variable']}`{fallback}") + f"\n\t{meaning}"]
    return _join(blocks)


def command_parts(commands: list[Command]) -> dict[str, str]:
    usages = [_text(f"`ringprof {command.name}` {command.usage}") for command in commands]
    blocks = []
    for index, command in enumerate(commands):
        blocks += [f"## {command.name}", usages[index], *_paragraphs(command.description)]
        first = next(other for other in commands if other.flags == command.flags)
        if first is command:
            blocks += _options(command)
        else:
            blocks += [_text(f"It takes the options of `{first.name}`.")]
    return {
        "synopsis": "++\n".join(usages),
        "subcommands": _join(blocks),
        "variables": _variables(max(commands, key=lambda command: len(command.flags))),
    }


def exporter_parts(command: Command) -> dict[str, str]:
    return {
        "summary": _text(command.summary[0].lower() + command.summary[1:]),
        "synopsis": _text(f"`{command.name}` {command.usage}"),
        "description": _join(_paragraphs(command.description)),
        "options": _join(_options(command)),
        "variables": _variables(command),
    }


def _comment_paragraphs(comment: str) -> list[str]:
    text = re.sub(r"^ ?(/\*|\*(?!/)) ?| ?\*/", "", comment, flags=re.MULTILINE)
    return text.strip().split("\n\n")


def _declarations(code: str) -> str:
    """Without what only the compiler needs: attributes, private macros and macros' bodies."""
    code = re.sub(r"^#define \w+_\(.*\n?", "", code.replace("\\\n", ""), flags=re.MULTILINE)
    code = re.sub(r"^(#define \w+\(.*?\)) .*", r"\1", code, flags=re.MULTILINE)
    code = code.expandtabs(8).replace("RINGPROF_API ", "")
    return re.sub(r",\n {13}", ",\n", code).strip()


def library_parts(header: str) -> dict[str, str]:
    about, *notes = _comment_paragraphs(header[: header.index("*/")])
    blocks = _prose(notes)

    start = header.index("\n", header.index("#define RINGPROF_API"))
    interface = header[start : header.rindex("#ifdef __cplusplus")]
    # A comment at the margin describes the lines up to the next one, or to an empty line. One that
    # stands alone and is not a sentence is a heading.
    entries = re.findall(r"^(/\*(?s:.*?)\*/\n)?((?:(?!/\*).+\n)*)", interface, re.MULTILINE)
    for comment, code in entries:
        paragraphs = _comment_paragraphs(comment) if comment else []
        if shown := _declarations(code):
            blocks += [*_prose(paragraphs), _literal(shown)]
        elif comment and "." not in comment:
            blocks += [f"## {paragraphs[0]}"]
        else:
            blocks += _prose(paragraphs)

    functions = re.findall(r"^RINGPROF_API .*?(\w+)\(", interface, re.MULTILINE)
    return {
        "functions": _text(", ".join(functions)),
        "summary": _text(about.removeprefix("ringprof: ")),
        "description": _join(blocks),
    }
