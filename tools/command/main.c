#include "exporter/symbolize/symbolizer.h"
#include "shm/settings/spelling.h"
#include "tools/command/command.h"

#include <stdio.h>
#include <string.h>

static const struct subcommand {
	const char *name;
	const char *summary;
	int (*run)(char **argv);
} subcommands[] = {
	{"run", "Run a command and profile it, into files or a Pyroscope server", run_main},
	{"status", "Show a running exporter's hosts, losses, spool and last error", status_main},
	{"top", "Watch the hottest functions of a running exporter's hosts", top_main},
	{"flush", "Have a running exporter deliver what it holds, now", flush_main},
	{"set", "Pause or resume running hosts, or change their rate", set_main},
	{"memory", "Explain where memory went, from the live heap to the cgroup's limit",
	 memory_main},
	{"replay", "Make a profile of captures and rings, or send them to a server", replay_main},
	{"inspect", "Tell what a capture or a ring holds", inspect_main},
	{"snapshot", "Save what the rings of running programs hold now", snapshot_main},
	{"diff", "Show what grew and shrank between two captures or pprof files", diff_main},
	{"doctor", "Check that profiling can work here, and that the server answers", doctor_main},
	{0},
};

static void print_usage(FILE *stream)
{
	fputs("Usage: ringprof SUBCOMMAND [OPTION]...\n"
	      "A continuous profiler of CPU time, wall time and memory.\n\n",
	      stream);
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
		fprintf(stream, "  %-9s%s\n", subcommand->name, subcommand->summary);
	fputs("\nTry:  ringprof run -- PROGRAM                  what uses the CPU\n"
	      "      ringprof run --profile heap -- PROGRAM   what holds memory\n"
	      "      ringprof run --profile wall -- PROGRAM   where threads wait\n\n"
	      "`ringprof SUBCOMMAND --help` lists the options; --version prints the version.\n",
	      stream);
}

static int dispatch(const char *name, char **argv)
{
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
		if (strcmp(name, subcommand->name) == 0)
			return subcommand->run(argv);
	for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++) {
		if (spelling_is_near(name, subcommand->name)) {
			print_message("unknown subcommand \"%s\"; did you mean %s?", name,
				      subcommand->name);
			return EXIT_USAGE;
		}
	}
	print_message(
		"unknown subcommand \"%s\"; to profile a program, use: ringprof run -- PROGRAM. "
		"`ringprof --help` lists the rest",
		name);
	return EXIT_USAGE;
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
		return dispatch(argv[2], (char *[]){"--help", NULL});
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
	    strcmp(argv[1], "help") == 0) {
		print_usage(stdout);
		return 0;
	}
	return dispatch(argv[1], argv + 2);
}
