"""Writes man pages: the programs' from their help, and the library's from its header."""

import re

from help_text import Command, Option, Setting

PAGES = [("ringprof", 1), ("ringprof-exporter", 1), ("ringprof", 3)]


def _escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def _paragraphs(paragraphs: list[str], start: str = ".PP") -> list[str]:
    lines = []
    for text in map(_escape, paragraphs):
        lines += [start, ".EX", text, ".EE"] if text.startswith(" ") else [start, text]
    return lines


def _options(options: list[Option]) -> list[str]:
    lines = []
    for option in options:
        words = (
            f"\\f{'B' if w[0] == '-' else 'I'}{_escape(w)}\\fR" for w in option.heading.split()
        )
        if option.group:
            lines += [".PP", _escape(option.group)]
        lines += [".TP", " ".join(words), *filter(None, [_escape(option.text)])]
    return lines


def _environment(command: Command, settings: list[Setting]) -> list[str]:
    lines = [".SH ENVIRONMENT", "A flag wins over its variable. An empty variable counts as unset."]
    names = {name for flag in command.flags for name in flag.names}
    for row in settings:
        if row.flag in names:
            fallback = f", or else `{row.fallback}`" if row.fallback else ""
            lines += [".TP", _escape(f"`{row.variable}`{fallback}")]
            lines += [_escape(f"As `{row.flag}`: {row.accepts}")]
    return lines


def _page(page: tuple[str, int], version: str, name_line: str, body: list[str]) -> str:
    others = (f"`{name}`({section})" for name, section in PAGES if (name, section) != page)
    head = [f'.TH {page[0].upper()} {page[1]} "" "ringprof {version}"', ".nr HY 0", ".nh", ".ad l"]
    tail = [".SH SEE ALSO", _escape(", ".join(others))]
    return "\n".join([*head, ".SH NAME", _escape(name_line), *body, *tail, ""])


def command_page(
    version: str, summary: str, commands: list[Command], settings: list[Setting]
) -> str:
    body = [".SH SYNOPSIS", "\n.br\n".join(_escape(command.usage) for command in commands)]
    body += [".SH SUBCOMMANDS"]
    for command in commands:
        body += [f".SS {command.name}", _escape(f"`{command.usage}`")]
        body += _paragraphs(command.before)
        first = next(other for other in commands if other.options == command.options)
        if first is command or len(command.options) < 10:
            body += _options(command.options) + _paragraphs(command.after)
        else:
            body += _paragraphs([f"It takes the options of `{first.name}`."])
    body += _environment(max(commands, key=lambda command: len(command.flags)), settings)
    return _page(PAGES[0], version, f"ringprof - {summary[0].lower()}{summary[1:]}", body)


def exporter_page(version: str, command: Command, settings: list[Setting]) -> str:
    body = [".SH SYNOPSIS", _escape(command.usage)]
    body += [".SH DESCRIPTION", *_paragraphs(command.before)[1:]]
    body += [".SH OPTIONS", *_options(command.options), *_paragraphs(command.after)]
    body += _environment(command, settings)
    return _page(PAGES[1], version, f"{command.name} - {command.summary}", body)


def _comment_paragraphs(comment: str) -> list[str]:
    text = re.sub(r"^ ?(/\*|\*(?!/)) ?| ?\*/", "", comment, flags=re.MULTILINE)
    return text.strip().split("\n\n")


def _declarations(code: str) -> str:
    """Without what only the compiler needs: attributes, private macros and macros' bodies."""
    code = re.sub(r"^#define \w+_\(.*\n?", "", code.replace("\\\n", ""), flags=re.MULTILINE)
    code = re.sub(r"^(#define \w+\(.*?\)) .*", r"\1", code, flags=re.MULTILINE)
    code = code.expandtabs(8).replace("RINGPROF_API ", "")
    return re.sub(r",\n {13}", ",\n", code).strip()


def library_page(version: str, header: str) -> str:
    about, *notes = _comment_paragraphs(header[: header.index("*/")])
    body = [".SH SYNOPSIS", ".EX", "#include <ringprof.h>", ".EE", ".PP"]
    body += [_escape("Compile and link with `pkg-config --cflags --libs ringprof`.")]
    body += [".SH DESCRIPTION", *_paragraphs(notes)[1:]]

    start = header.index("\n", header.index("#define RINGPROF_API"))
    interface = header[start : header.rindex("#ifdef __cplusplus")]
    # A comment at the margin describes the lines up to the next one, or to an empty line.
    entries = re.findall(r"^(/\*(?s:.*?)\*/\n)?((?:(?!/\*).+\n)*)", interface, re.MULTILINE)
    for comment, code in entries:
        paragraphs = _comment_paragraphs(comment) if comment else []
        if shown := _declarations(code):
            body += [*_paragraphs(paragraphs), '.IP "" 4', ".EX", _escape(shown), ".EE"]
        elif comment and "." not in comment:
            body += [f".SS {_escape(paragraphs[0])}"]
        else:
            body += _paragraphs(paragraphs)

    functions = re.findall(r"^RINGPROF_API .*?(\w+)\(", interface, re.MULTILINE)
    names = ", ".join(["ringprof", *functions])
    return _page(PAGES[2], version, f"{names} - {about.removeprefix('ringprof: ')}", body)
