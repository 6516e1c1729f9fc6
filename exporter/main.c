/* ringprof-exporter: its command line, and the state of the process. */
#include "exporter/base/log.h"
#include "exporter/model/host.h"
#include "exporter/service/control/control.h"
#include "exporter/symbolize/symbolizer.h"
#include "shm/base/folder_group.h"
#include "shm/session/session.h"
#include "shm/settings/flags.h"
#include "shm/settings/spelling.h"
#include "shm/settings/tls_variables.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum own_flag {
	FLAG_DIR,
	FLAG_OWNER,
	FLAG_COMMAND,
	FLAG_STDERR_OF,
	FLAG_STDERR_INODE,
	FLAG_COUNT
};

static const char *const flag_names[FLAG_COUNT] = {"--dir", "--owner", "--command", "--stderr-of",
						   "--stderr-inode"};

struct arguments {
	const char *folder;
	uint64_t numbers[FLAG_COUNT];
	struct settings command_settings;
	bool summary;
	bool help;
	bool version;
};

static void print_help(void)
{
	puts("Usage: " SESSION_EXPORTER_NAME
	     " --dir FOLDER [--server URL] [-o FILE]... [OPTION]...\n"
	     "\n"
	     "Reads the rings in FOLDER, and sends their profiles to a server or to files,\n"
	     "until SIGTERM or SIGINT. Run it yourself only as a sidecar: `ringprof run` and\n"
	     "ringprof_start start their own.\n"
	     "\n"
	     "  --dir FOLDER               Where the rings are, made if missing; by default\n"
	     "                             RINGPROF_SIDECAR\n"
	     "  --tag KEY=VALUE            A tag for every host that has none of that key; may\n"
	     "                             be repeated\n"
	     "  --summary                  Print the hottest functions at the end\n"
	     "  --owner PID                For `ringprof run`: end with this process, and\n"
	     "                             remove FOLDER\n"
	     "  --command PID              For `ringprof run`: hold the profile against the\n"
	     "                             CPU time of this process and its descendants\n"
	     "  --stderr-of PID --stderr-inode NUMBER\n"
	     "                             For ringprof_start: write messages to that\n"
	     "                             process's standard error, while it is this pipe\n"
	     "  --help, --version");
	settings_print_flags(stdout, SCOPE_EXPORTER);
}

static int set_own_flag(struct arguments *arguments, enum own_flag flag, const char *value,
			struct error *error)
{
	uint64_t max = flag == FLAG_STDERR_INODE ? UINT64_MAX : INT32_MAX;
	char *end;

	if (!value || !*value)
		return error_set(error, -EINVAL, "%s needs a value", flag_names[flag]);
	if (flag == FLAG_DIR) {
		arguments->folder = value;
		return 0;
	}
	errno = 0;
	arguments->numbers[flag] = strtoull(value, &end, 10);
	if (errno || *end || *value == '-' || !arguments->numbers[flag] ||
	    arguments->numbers[flag] > max)
		return error_set(error, -EINVAL, "%s needs a positive number, not \"%s\"",
				 flag_names[flag], value);
	return 0;
}

/* Returns how many arguments it used, or -errno. */
static int take_flag(char **argv, struct arguments *arguments, struct settings *settings,
		     struct error *error)
{
	size_t name_bytes = strcspn(argv[0], "=");
	bool joined = argv[0][name_bytes] == '=';

	for (enum own_flag flag = 0; flag < FLAG_COUNT; flag++) {
		if (name_bytes != strlen(flag_names[flag]) ||
		    strncmp(argv[0], flag_names[flag], name_bytes) != 0)
			continue;

		int result = set_own_flag(arguments, flag,
					  joined ? argv[0] + name_bytes + 1 : argv[1], error);
		return result < 0 ? result : 2 - joined;
	}
	if (strncmp(argv[0], "--tag", strlen("--tag")) == 0)
		return settings_take_flag(settings, SCOPE_HOST, argv, error);
	if (strcmp(argv[0], "--summary") == 0)
		arguments->summary = true;
	else if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
		arguments->help = true;
	else if (strcmp(argv[0], "--version") == 0)
		arguments->version = true;
	else
		return settings_take_flag(settings, SCOPE_EXPORTER, argv, error);
	return 1;
}

static int configure(char **argv, struct arguments *arguments, struct settings *settings,
		     struct error *error)
{
	int result = 0;

	while (*argv && (result = take_flag(argv, arguments, settings, error)) > 0)
		argv += result;
	if (arguments->numbers[FLAG_STDERR_OF])
		log_borrow_stderr((pid_t)arguments->numbers[FLAG_STDERR_OF],
				  arguments->numbers[FLAG_STDERR_INODE]);
	if (result < 0 || arguments->help || arguments->version)
		return result;
	if (!*arguments->folder)
		return error_set(
			error, -EINVAL,
			"--dir or RINGPROF_SIDECAR must name the folder of rings; see --help");

	result = settings_load_environment(settings, SCOPE_EXPORTER, error);
	if (result == 0 && arguments->numbers[FLAG_COMMAND])
		result = settings_load_environment(&arguments->command_settings,
						   SCOPE_HOST | SCOPE_LAUNCHER, error);
	if (result < 0)
		return result;
	/* Reading a ring uses it up. */
	if (!settings->server && !settings->outputs.count && !settings->post_mortem &&
	    !settings->listen && !arguments->summary && !arguments->numbers[FLAG_OWNER])
		return error_set(error, -EINVAL,
				 "the profiles would go nowhere: give --server URL, -o FILE or "
				 "--listen PORT");
	result = settings->log_file ? log_open_file(settings->log_file) : 0;
	if (result < 0)
		return error_set(error, result, "log-file: can't open %s: %s", settings->log_file,
				 strerror(-result));
	log_set_level(settings->log_level);
	/* Whoever owns a session has seen the same variables. */
	for (char *const *cursor = environ;
	     !arguments->numbers[FLAG_OWNER] && spelling_next_stray_variable(&cursor, error);)
		log_message(LOG_WARNING, "%s", error->text);
	source_set_common_tags(&settings->tags);
	return 0;
}

/* Undoes whatever we inherited. Returns a descriptor for the signals that end us, or -errno. */
static int prepare_process(void)
{
	struct rlimit descriptors;
	sigset_t stopping;
	int fd;

	/* A file that landed on a closed standard error would get our messages. */
	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);

	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
		descriptors.rlim_cur = descriptors.rlim_max;
		setrlimit(RLIMIT_NOFILE, &descriptors);
	}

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
	fd = signalfd(-1, &stopping, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int serve_folder(const struct arguments *arguments, const struct settings *settings,
			int stop_fd)
{
	char folder[PATH_MAX];
	struct served_folder served;
	struct service_config config = {
		.settings = settings,
		.folder = &served,
		.owner = (pid_t)arguments->numbers[FLAG_OWNER],
		.command = (pid_t)arguments->numbers[FLAG_COMMAND],
		.command_settings = &arguments->command_settings,
		.summary = arguments->summary,
		.stop_fd = stop_fd,
	};
	int result = config.owner ? 0 : folder_make(arguments->folder);

	if (result == 0)
		result = realpath(arguments->folder, folder) ? served_folder_open(&served, folder)
							     : -errno;
	if (result < 0) {
		log_message(LOG_ERROR, "can't serve %s: %s", arguments->folder,
			    served_folder_error_text(result));
		return SESSION_EXIT_FATAL;
	}
	/* So that we keep no file system busy. Paths in the settings are absolute. */
	tls_variables_make_absolute();
	if (chdir("/") < 0)
		log_message(LOG_DEBUG, "can't leave the working folder: %s", strerror(errno));
	return control_run_service(&config);
}

int main(int argc, char **argv)
{
	const char *sidecar = getenv("RINGPROF_SIDECAR");
	struct arguments arguments = {.folder = sidecar ? sidecar : ""};
	struct error error = {""};
	struct settings settings;
	int status = SESSION_EXIT_FATAL;

	symbolizer_worker_entry(argc, argv);
	int stop_fd = prepare_process();

	settings_init(&settings);
	settings_init(&arguments.command_settings);
	if (configure(argv + (argc > 0), &arguments, &settings, &error) < 0) {
		log_message(LOG_ERROR, "%s", error.text);
	} else if (arguments.help || arguments.version) {
		if (arguments.help)
			print_help();
		else
			puts(SESSION_EXPORTER_NAME " " RINGPROF_VERSION);
		status = EXIT_SUCCESS;
	} else if (stop_fd < 0) {
		log_message(LOG_ERROR, "can't make a signalfd: %s", strerror(-stop_fd));
	} else {
		status = serve_folder(&arguments, &settings, stop_fd);
	}
	settings_fini(&arguments.command_settings);
	settings_fini(&settings);
	return status;
}
