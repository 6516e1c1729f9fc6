/* `ringprof run`: turns the command line into a plan, which the supervisor carries out. */
#include "exporter/base/file.h"
#include "exporter/options/spelling.h"
#include "shm/base/folder_group.h"
#include "shm/ring/layout.h"
#include "shm/session/session.h"
#include "shm/settings/text.h"
#include "tools/command/subcommands.h"
#include "tools/lib/installation.h"
#include "tools/lib/run/environment.h"
#include "tools/lib/run/other_libc.h"
#include "tools/lib/run/process.h"
#include "tools/lib/run/program.h"
#include "tools/lib/run/signals.h"
#include "tools/lib/run/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns only when the program can't be run. */
static int run_unprofiled(const struct run_plan *plan)
{
	execvp(plan->program, plan->argv);
	return program_report_failure(plan->argv[0], plan->program, -errno);
}

/* Names the app after the command, so that the whole tree of processes has one name. */
static int name_after_command(struct settings *settings, const char *command)
{
	char name[SEGMENT_APP_BYTES];

	snprintf(name, sizeof name, "%s", basename(command));
	for (char *c = name; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '_';
	return text_replace(&settings->app, name);
}

static int add_default_output(struct settings *settings, struct error *error)
{
	char app[64];

	snprintf(app, sizeof app, "%s", settings->app ? settings->app : "");
	for (char *c = app; *c; c++)
		if (!text_is_letter(*c) && !text_is_digit(*c) && !strchr("-_.", *c))
			*c = '_';
	if (access(".", W_OK) < 0)
		return error_set(error, -errno,
				 "can't write a profile in the current folder: %s; give -o FILE or "
				 "--server URL",
				 strerror(errno));
	return command_add_dated_output(settings, app, ".html", error);
}

static void warn_of_misspelt_variables(const struct settings *settings)
{
	struct error note;

	if (settings->log_level < LOG_WARNING)
		return;
	for (char *const *cursor = environ; spelling_next_stray_variable(&cursor, &note);)
		print_message("%s", note.text);
}

static int complete_settings(struct settings *settings, const char *command, struct error *error)
{
	bool has_destination_flag = settings->server || settings->outputs.count;
	int result = settings_load_environment(settings, SCOPE_ALL, error);

	if (result < 0)
		return result;
	if (settings->sidecar && has_destination_flag)
		return error_set(
			error, -EINVAL,
			"sidecar: its exporter decides where profiles go; give --server or "
			"-o to ringprof-exporter, or drop --sidecar and RINGPROF_SIDECAR");
	warn_of_misspelt_variables(settings);
	if (!settings->app && name_after_command(settings, command) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return settings->sidecar || settings->server || settings->outputs.count || settings->listen
		       ? 0
		       : add_default_output(settings, error);
}

static int run_in_session(struct run_plan *plan, const char *library)
{
	struct error error = {"out of memory"};
	siginfo_t ending;
	int status = EXIT_USAGE;
	int hold = session_hold(plan->folder);
	int result = environment_for_exporter(plan->settings, &plan->exporter_environment);

	if (result == 0)
		result = environment_for_command(plan->settings, plan->folder, library,
						 &plan->command_environment, &error);
	if (result < 0)
		print_message("%s", error.text);
	else if ((result = supervise(plan, &ending)) < 0)
		status = program_report_failure(plan->argv[0], plan->program, result);
	else
		status = signals_exit_like(&ending);

	if (result < 0)
		session_remove(plan->folder);
	file_close(&hold);
	free(plan->command_environment);
	free(plan->exporter_environment);
	return status;
}

/* With a sidecar there is no exporter to supervise, so this process execs the command. */
static int run_for_sidecar(struct run_plan *plan, const char *library)
{
	struct error error;
	const char *folder = plan->settings->sidecar;
	int result = folder_make(folder);

	if (result == 0 && faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) < 0)
		result = -errno;
	if (result < 0) {
		print_message("sidecar: can't keep rings in %s: %s. Running it without profiling",
			      folder, strerror(-result));
		return run_unprofiled(plan);
	}
	if (environment_for_command(plan->settings, "", library, &plan->command_environment,
				    &error) < 0)
		return print_failure(EXIT_USAGE, "%s", error.text);
	execvpe(plan->program, plan->argv, plan->command_environment);
	result = -errno;
	free(plan->command_environment);
	return program_report_failure(plan->argv[0], plan->program, result);
}

static int run_profiled(struct run_plan *plan, struct settings *settings)
{
	struct error error;
	char library[PATH_MAX];
	char other[PATH_MAX];

	if (complete_settings(settings, plan->argv[0], &error) < 0 ||
	    (!settings->sidecar &&
	     installation_find_exporter(settings, plan->exporter, &error) < 0) ||
	    installation_find_library(library, &error) < 0)
		return print_failure(EXIT_USAGE, "%s", error.text);

	/* From here on, if the command can't be profiled, it is run without profiling. */
	enum program_fit fit = program_examine(plan->program, &error);
	if (fit == PROGRAM_OTHER_LIBC && !other_libc_find(library, other)) {
		print_message(
			"%s, and the collector for that is not installed as %s. Running it without "
			"profiling",
			error.text, other);
		return run_unprofiled(plan);
	}
	if (fit == PROGRAM_STATIC)
		print_message("%s. Only the programs that it starts will be profiled", error.text);
	if (settings->sidecar && fit != PROGRAM_OUT_OF_REACH)
		return run_for_sidecar(plan, fit == PROGRAM_OTHER_LIBC ? other : library);
	file_fill_closed_streams(O_CLOEXEC); /* so the command still finds them closed */
	if (fit == PROGRAM_OUT_OF_REACH ||
	    session_create(settings->runtime_dir, plan->folder, &error) < 0) {
		print_message("%s. Running it without profiling", error.text);
		return run_unprofiled(plan);
	}
	return run_in_session(plan, library);
}

static int run_main(const struct command_line *line)
{
	struct settings *settings = line->settings;
	char **argv = line->operands;
	struct run_plan plan = {.settings = settings, .argv = argv};

	if (!argv[0])
		return print_failure(
			EXIT_USAGE,
			"run needs a command: ringprof run [OPTION]... -- COMMAND [ARG]...");

	int result = program_find(argv[0], plan.program);
	if (result < 0)
		return program_report_failure(argv[0], NULL, result);
	environment_leave_outer_run();
	if (!settings->enabled || settings_disabled_by_environment()) {
		/* Pass --no-enabled on as the variable, so that it also applies to a program that
		 * embeds the library. */
		if (!settings_disabled_by_environment())
			setenv("RINGPROF_ENABLED", "0", 1);
		return run_unprofiled(&plan);
	}
	return run_profiled(&plan, settings);
}

const struct command run_subcommand = {
	.name = "run",
	.summary = "Run a command and profile it, into files or a Pyroscope server",
	.usage = "[OPTION]... [--] COMMAND [ARG]...",
	.description =
		"Runs COMMAND and profiles it, with the processes that it starts. With neither\n"
		"--output nor --server, writes a flame graph page in the current folder.\n"
		"\n"
		"  ringprof run -- make -j4\n"
		"  ringprof run --profile cpu,heap,wall -o all.html -- ./server\n"
		"  ringprof run -o cpu.pb.gz -o cpu.folded -- ./program --its-flag\n"
		"  ringprof run --server localhost:4040 --app shop --tag env=prod -- ./server\n",
	.options = all_settings_options,
	.epilogue = all_settings_epilogue,
	.advice = all_settings_advice,
	.max_operands = SIZE_MAX,
	.operand_ends_options = true,
	.completes = "COMMAND",
	.run = run_main,
};
