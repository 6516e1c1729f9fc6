"""Writes the completion scripts for bash, zsh and fish."""

import re
from shlex import quote

from commands import Command, Flag

BASH_FUNCTIONS = r"""
# Sets `flags`, `words` and `operands` for the subcommand $1.
_ringprof_describe() {
	case $1 in
@DESCRIPTIONS@
	esac
}

# Sets `value` to what the flag $2 of the subcommand $1 takes. Fails if it takes nothing.
_ringprof_value() {
	case "$1 $2" in
@VALUES@
	*) return 1 ;;
	esac
}

_ringprof_offer() {
	case $1 in
	-[fdc])
		compopt -o filenames 2>/dev/null
		mapfile -t COMPREPLY < <(compgen "$1" -- "$2")
		;;
	*) mapfile -t COMPREPLY < <(compgen -P "${2%"${2##*,}"}" -W "$1" -- "${2##*,}") ;;
	esac
}

_ringprof() {
	local typed=${COMP_WORDS[COMP_CWORD]} name=${COMP_WORDS[1]} at=2 flags words operands value
	COMPREPLY=()
	if [[ $1 == *-exporter ]]; then
		name=ringprof-exporter at=1
	elif ((COMP_CWORD == 1)); then
		_ringprof_offer '@SUBCOMMANDS@ --help --version' "$typed"
		return
	fi
	_ringprof_describe "$name"
	for (( ; at < COMP_CWORD; at++)); do
		if _ringprof_value "$name" "${COMP_WORDS[at]}"; then
			# Bash splits words at = and :, as in --tag=a=b.
			((at++))
			[[ ${COMP_WORDS[at]} != = ]] || ((at++))
			while [[ ${COMP_WORDS[at + 1]} == [=:] ]]; do ((at += 2)); done
			if ((at >= COMP_CWORD)); then
				_ringprof_offer "$value" "${typed#=}"
				return
			fi
		elif [[ $operands == -c && ${COMP_WORDS[at]} != -?* ]]; then
			break
		elif [[ $operands == -c && ${COMP_WORDS[at]} == -- ]]; then
			((at++))
			flags=
			break
		fi
	done
	if [[ $flags && $at == "$COMP_CWORD" && ($typed == -* || ! $operands$words) ]]; then
		_ringprof_offer "$flags" "$typed"
	elif [[ $operands == -c ]] && declare -F _command_offset >/dev/null; then
		_command_offset "$at"
	elif [[ $operands == -c ]] && ((at < COMP_CWORD)); then
		_ringprof_offer -f "$typed"
	else
		_ringprof_offer "${operands:-$words}" "$typed"
	fi
}

complete -F _ringprof ringprof ringprof-exporter
"""

FISH_FUNCTIONS = """function __ringprof_is
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end

# Completes the command to be run. The arguments are the flags that take a value.
function __ringprof_command
    set -l words (commandline -opc)
    set -e words[1..2]
    while string match -q -- '-*' "$words[1]"
        set -l flag $words[1]
        set -e words[1]
        test $flag = --; and break
        contains -- $flag $argv; and set -e words[1]
    end
    set -l line (string escape -- $words) (commandline -ct)
    complete -C "$line"
end
"""


def _brief(flag: Flag) -> str:
    return re.split(r"; |\. | \(default", flag.description)[0]


def _flags(command: Command) -> list[Flag]:
    """With the --no- form of each setting that is on or off."""
    return command.flags + [
        Flag(f"no-{flag.name}", "", "", "", f"The opposite of --{flag.name}", None, [], None)
        for flag in command.flags
        if flag.setting and not flag.argument
    ]


def _words(command: Command) -> str:
    """The operands that it takes literally, such as `pause`."""
    return command.completes if command.completes and command.completes.islower() else ""


def bash(commands: list[Command], exporter: Command) -> str:
    descriptions, values = [], []
    for command in [*commands, exporter]:
        flags = quote(" ".join(flag.spellings[-1] for flag in _flags(command)))
        words = quote(_words(command))
        operands = {"COMMAND": "-c", "FILE": "-f"}.get(command.completes or "", "''")
        descriptions += [f"\t{command.name}) flags={flags} words={words} operands={operands} ;;"]
        for flag in _flags(command):
            if flag.argument:
                pattern = " | ".join(quote(f"{command.name} {name}") for name in flag.spellings)
                value = "-f" if flag.takes_file else "-d" if flag.takes_folder else ""
                values += [f"\t{pattern}) value={quote(value or ' '.join(flag.choices))} ;;"]
    return "# bash completion for ringprof and ringprof-exporter\n" + (
        BASH_FUNCTIONS.replace("@DESCRIPTIONS@", "\n".join(descriptions))
        .replace("@VALUES@", "\n".join(values))
        .replace("@SUBCOMMANDS@", " ".join(command.name for command in commands))
    )


def _zsh_arguments(command: Command) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\[\]:\\])", r"\\\1", text)

    specs = []
    for flag in _flags(command):
        choices = f"({' '.join(flag.choices)})" if flag.choices else " "
        action = "_files" if flag.takes_file else "_files -/" if flag.takes_folder else choices
        for name in flag.spellings:
            if flag.argument:
                joint = "=" if name.startswith("--") else "+"
                specs += [
                    f"*{name}{joint}[{escape(_brief(flag))}]:{escape(flag.argument)}:{action}"
                ]
            else:
                specs += [f"{name}[{escape(_brief(flag))}]"]
    if command.completes == "COMMAND":
        specs += ["(-)1:command:_command_names -e", "*::argument:_normal"]
    elif command.completes == "FILE":
        specs += ["*:file:_files"]
    elif _words(command):
        specs += [f"*:action:({_words(command)})"]
    return " \\\n\t\t".join([f"\t{command.name}) _arguments -S", *map(quote, specs)]) + " ;;"


def zsh(commands: list[Command], exporter: Command) -> str:
    subcommands = " ".join(quote(f"{command.name}:{command.summary}") for command in commands)
    cases = "\n".join(_zsh_arguments(command) for command in [*commands, exporter])
    return f"""#compdef ringprof ringprof-exporter

local name=$service
if [[ $name == ringprof ]]; then
	if ((CURRENT == 2)); then
		local -a subcommands=({subcommands})
		_describe subcommand subcommands
		return
	fi
	shift words
	((CURRENT--))
	name=$words[1]
fi
case $name in
{cases}
esac
"""


def _fish_flags(start: str, command: Command) -> list[str]:
    lines = []
    for flag in _flags(command):
        words = [f"-l {name[2:]}" if name[1] == "-" else f"-s {name[1]}" for name in flag.spellings]
        if flag.takes_file:
            words += ["-r -F"]
        elif flag.takes_folder:
            words += ["-x -a '(__fish_complete_directories)'"]
        elif flag.argument:
            words += [f"-x -a {quote(' '.join(flag.choices))}"]
        lines += [" ".join([start, *words, "-d", quote(_brief(flag))])]
    return lines


def fish_command(commands: list[Command]) -> str:
    lines = [FISH_FUNCTIONS, "complete -c ringprof -f"]
    for command in commands:
        summary = quote(command.summary)
        start = f"complete -c ringprof -n '__ringprof_is {command.name}'"
        lines += [f"complete -c ringprof -n __ringprof_is -a {command.name} -d {summary}"]
        lines += _fish_flags(start, command)
        if command.completes == "COMMAND":
            valued = " ".join(n for flag in command.flags if flag.argument for n in flag.spellings)
            lines += [f"{start} -a '(__ringprof_command {valued})'"]
        elif command.completes == "FILE":
            lines += [f"{start} -F"]
        elif _words(command):
            lines += [f"{start} -a {quote(_words(command))}"]
    return "\n".join([*lines, ""])


def fish_exporter(exporter: Command) -> str:
    start = f"complete -c {exporter.name}"
    return "\n".join([f"{start} -f", *_fish_flags(start, exporter), ""])
