"""generate.py VERSION RINGPROF EXPORTER PRINT_SETTINGS HEADER FOLDER: man pages and completion."""

import os
import sys
from pathlib import Path

import completions
import help_text
import man_pages


def main() -> None:
    version = sys.argv[1]
    ringprof, exporter_program, print_settings, header, folder = map(os.path.abspath, sys.argv[2:])
    settings = help_text.read_settings(print_settings)
    summary, commands = help_text.read_subcommands(ringprof, settings)
    exporter = help_text.parse(
        "ringprof-exporter",
        "turn the samples of running programs into profiles",
        help_text.output_of(exporter_program, "--help"),
        settings,
    )
    files = {
        "ringprof.1": man_pages.command_page(version, summary, commands, settings),
        "ringprof-exporter.1": man_pages.exporter_page(version, exporter, settings),
        "ringprof.3": man_pages.library_page(version, Path(header).read_text("utf-8")),
        "ringprof.bash": completions.bash(commands, exporter),
        "_ringprof": completions.zsh(commands, exporter),
        "ringprof.fish": completions.fish_command(commands),
        "ringprof-exporter.fish": completions.fish_exporter(exporter),
    }
    for name, text in files.items():
        Path(folder, name).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
