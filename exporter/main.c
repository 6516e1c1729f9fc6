/* The ringprof-exporter program: loads its settings, prepares the process and starts the service.
 */
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/model/host.h"
#include "exporter/options/exporter_options.h"
#include "exporter/options/help.h"
#include "exporter/options/parse.h"
#include "exporter/options/spelling.h"
#include "exporter/service/control/control.h"
#include "exporter/symbolize/symbolizer.h"
#include "shm/base/folder_group.h"
#include "shm/session/session.h"
#include "shm/settings/tls_variables.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* Returns 0, OPTIONS_HELP or -errno. `command_settings` gets those of the profiled command. */
static int configure(char **argv, struct exporter_options *options, struct settings *settings,
		     struct settings *command_settings, struct error *error)
{
	struct command_line line = {.values = options, .settings = settings};
	int result = options_parse(&exporter_command, argv, &line, error);

	/* Also after an error, so that its message reaches the user. */
	if (options->stderr_of)
		log_use_stderr_of(options->stderr_of, options->stderr_inode);
	if (result != 0 || options->version)
		return result;
	if (!*options->folder)
		return error_set(
			error, -EINVAL,
			"--dir or RINGPROF_SIDECAR must name the folder of rings; see --help");

	result = settings_load_environment(settings, SCOPE_EXPORTER, error);
	if (result == 0 && options->command)
		result = settings_load_environment(command_settings, SCOPE_HOST | SCOPE_LAUNCHER,
						   error);
	if (result < 0)
		return result;
	/* Samples that are read leave the ring, so without a destination they would be lost. */
	if (!settings->server && !settings->outputs.count && !settings->post_mortem &&
	    !settings->listen && !options->summary && !options->owner)
		return error_set(error, -EINVAL,
				 "the profiles would go nowhere: give --server URL, -o FILE or "
				 "--listen PORT");
	result = settings->log_file ? log_open_file(settings->log_file) : 0;
	if (result < 0)
		return error_set(error, result, "log-file: can't open %s: %s", settings->log_file,
				 strerror(-result));
	log_set_level(settings->log_level);
	/* A session's owner has the same variables, and has already warned of them. */
	for (char *const *cursor = environ;
	     !options->owner && spelling_next_stray_variable(&cursor, error);)
		log_message(LOG_WARNING, "%s", error->text);
	return 0;
}

/* Resets the descriptors, limits and signals that we inherited. Returns a signalfd for SIGTERM and
 * SIGINT, or -errno. */
static int prepare_process(void)
{
	sigset_t stopping;

	file_fill_closed_streams(0);
	file_raise_limit();
	sigemptyset(&stopping);
	sigaddset(&stopping, SIGTERM);
	sigaddset(&stopping, SIGINT);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGTTOU, SIG_IGN); /* we write to a terminal from the background */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_SETMASK, &stopping, NULL);
	signal(SIGTERM, SIG_DFL);
	signal(SIGINT, SIG_DFL);

	int fd = signalfd(-1, &stopping, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int serve_folder(const struct exporter_options *options, const struct settings *settings,
			const struct settings *command_settings, int stop_fd)
{
	char folder[PATH_MAX];
	struct served_folder served;
	struct service_config config = {
		.settings = settings,
		.folder = &served,
		.owner = options->owner,
		.command = options->command,
		.command_settings = command_settings,
		.summary = options->summary,
		.stop_fd = stop_fd,
	};
	int result = config.owner ? 0 : folder_make(options->folder);

	if (result == 0)
		result = realpath(options->folder, folder) ? served_folder_open(&served, folder)
							   : -errno;
	if (result < 0) {
		log_message(LOG_ERROR, "can't serve %s: %s", options->folder,
			    served_folder_error_text(result));
		return SESSION_EXIT_FATAL;
	}
	/* Leave the working folder, so that its file system can be unmounted. Paths in the settings
	 * are already absolute. */
	tls_variables_make_absolute();
	if (chdir("/") < 0)
		log_message(LOG_DEBUG, "can't leave the working folder: %s", strerror(errno));
	return control_run_service(&config);
}

int main(int argc, char **argv)
{
	const char *sidecar = getenv("RINGPROF_SIDECAR");
	struct exporter_options options = {.folder = sidecar ? sidecar : ""};
	struct error error = {""};
	AUTO(settings) settings = {0}, command_settings = {0};

	symbolizer_worker_entry(argc, argv);
	int stop_fd = prepare_process();

	settings_init(&settings);
	settings_init(&command_settings);
	int result = configure(argv, &options, &settings, &command_settings, &error);
	if (result == 0 && stop_fd < 0 && !options.version)
		result =
			error_set(&error, stop_fd, "can't make a signalfd: %s", strerror(-stop_fd));
	if (result < 0) {
		log_message(LOG_ERROR, "%s", error.text);
		return SESSION_EXIT_FATAL;
	}
	if (result == OPTIONS_HELP)
		help_print("", &exporter_command);
	else if (options.version)
		puts(SESSION_EXPORTER_NAME " " RINGPROF_VERSION);
	else
		return serve_folder(&options, &settings, &command_settings, stop_fd);
	return EXIT_SUCCESS;
}
