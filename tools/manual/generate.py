"""generate.py VERSION PRINT_COMMANDS HEADER FOLDER: writes scdoc sources and shell completions."""

import os
import subprocess
import sys
from pathlib import Path

import commands
import completions
import man_pages


def main() -> None:
    version, print_commands, header, folder = sys.argv[1:]
    *subcommands, exporter = commands.read(
        subprocess.check_output([os.path.abspath(print_commands)], text=True)
    )
    pages = {
        "ringprof.1.scd": man_pages.command_parts(subcommands),
        "ringprof-exporter.1.scd": man_pages.exporter_parts(exporter),
        "ringprof.3.scd": man_pages.library_parts(Path(header).read_text("utf-8")),
    }
    files = {
        "ringprof.bash": completions.bash(subcommands, exporter),
        "_ringprof": completions.zsh(subcommands, exporter),
        "ringprof.fish": completions.fish_command(subcommands),
        "ringprof-exporter.fish": completions.fish_exporter(exporter),
    }
    for name, parts in pages.items():
        template = Path(__file__).with_name(f"{name}.in").read_text("utf-8")
        files[name] = template.format(version=version, **parts)
    for name, text in files.items():
        Path(folder, name).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
