/* The `ringprof` program: finds the subcommand and runs it. */
#include "exporter/base/cleanup.h"
#include "exporter/options/help.h"
#include "exporter/options/spelling.h"
#include "exporter/symbolize/symbolizer.h"
#include "tools/command/subcommands.h"

#include <stdio.h>
#include <string.h>

static void print_usage(FILE *stream)
{
	fputs("Usage: ringprof SUBCOMMAND [OPTION]...\n"
	      "A continuous profiler of CPU time, wall time and memory.\n\n",
	      stream);
	for (size_t i = 0; subcommands[i]; i++)
		fprintf(stream, "  %-9s%s\n", subcommands[i]->name, subcommands[i]->summary);
	fputs("\nTry:  ringprof run -- PROGRAM                  what uses the CPU\n"
	      "      ringprof run --profile heap -- PROGRAM   what holds memory\n"
	      "      ringprof run --profile wall -- PROGRAM   where threads wait\n\n"
	      "`ringprof SUBCOMMAND --help` lists the options; --version prints the version.\n",
	      stream);
}

static int parse_and_run(const struct command *command, char **argv)
{
	AUTO(settings) settings = {0};
	struct command_line line = {.values = command->values, .settings = &settings};
	struct error error;

	settings_init(&settings);

	int result = options_parse(command, argv, &line, &error);
	if (result < 0)
		return print_failure(EXIT_USAGE, "%s", error.text);
	if (result != OPTIONS_HELP)
		return command->run(&line);
	help_print("ringprof ", command);
	return EXIT_SUCCESS;
}

static int dispatch(char **argv)
{
	const char *name = argv[0];

	for (size_t i = 0; subcommands[i]; i++)
		if (strcmp(name, subcommands[i]->name) == 0)
			return parse_and_run(subcommands[i], argv);
	for (size_t i = 0; subcommands[i]; i++) {
		if (spelling_is_near(name, subcommands[i]->name))
			return print_failure(EXIT_USAGE,
					     "unknown subcommand \"%s\"; did you mean %s?", name,
					     subcommands[i]->name);
	}
	return print_failure(
		EXIT_USAGE,
		"unknown subcommand \"%s\"; to profile a program, use: ringprof run -- PROGRAM. "
		"`ringprof --help` lists the rest",
		name);
}

int main(int argc, char **argv)
{
	symbolizer_worker_entry(argc, argv);
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
		puts("ringprof " RINGPROF_VERSION);
		return 0;
	}
	if (strcmp(argv[1], "help") == 0 && argc > 2)
		return dispatch((char *[]){argv[2], "--help", NULL});
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
	    strcmp(argv[1], "help") == 0) {
		print_usage(stdout);
		return 0;
	}
	return dispatch(argv + 1);
}
