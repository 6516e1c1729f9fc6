/* `ringprof snapshot`: saves what the rings of running hosts hold now. */
#include "exporter/base/memory.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/client.h"
#include "exporter/service/control/json_text.h"
#include "exporter/service/control/registry.h"
#include "exporter/source/rings/ring_copy.h"
#include "shm/session/session.h"
#include "shm/session/sweep.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "tools/command/command.h"
#include "tools/command/replay/options.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ANSWER_MS 30000

static void add_folder(struct interner *folders, const char *path)
{
	char resolved[PATH_MAX];

	if (path && realpath(path, resolved))
		interner_add(folders, resolved, strlen(resolved));
}

/* Adds the session folders in `parent` that have a running host, with or without an exporter. */
static void add_sessions(struct interner *folders, const char *parent)
{
	DIR *listing = parent ? opendir(parent) : NULL;
	char path[PATH_MAX + NAME_MAX + 2];

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		snprintf(path, sizeof path, "%s/%s", parent, entry->d_name);
		if (strncmp(entry->d_name, SESSION_FOLDER_PREFIX, strlen(SESSION_FOLDER_PREFIX)) ==
			    0 &&
		    session_has_running_ring(path))
			add_folder(folders, path);
	}
	if (listing)
		closedir(listing);
}

static void find_folders(struct interner *folders)
{
	const char *places[] = {"/dev/shm", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
	const char *chosen = getenv("RINGPROF_RUNTIME_DIR");
	char parent[PATH_MAX];

	add_folder(folders, getenv("RINGPROF_SIDECAR"));
	if (folders->count)
		return;
	registry_find(folders);
	add_sessions(folders, chosen);
	for (size_t i = 0; !(chosen && *chosen) && i < sizeof places / sizeof *places; i++) {
		struct stat folder;

		if (!places[i])
			continue;
		snprintf(parent, sizeof parent, "%s/ringprof-%u", places[i], (unsigned)geteuid());
		if (lstat(parent, &folder) == 0 && folder.st_uid == geteuid())
			add_sessions(folders, parent);
	}
}

/* Asks the folder's exporter for a capture, and returns its descriptor. The exporter is tried first
 * because it may be the only process that still has the hosts' binaries open. */
static int ask_exporter(const char *folder)
{
	struct control_client *client = NULL;
	struct error error;
	json_t *reply = NULL;
	int control_fd = control_folder_open(folder);

	if (control_fd < 0)
		return control_fd;

	int result = control_client_new(folder, &client, &error);
	if (result == 0)
		result = control_client_call(client, json_pack("{ss}", "command", "snapshot"),
					     ANSWER_MS, &reply, &error);
	if (result == 0) {
		const char *name = basename(json_text_at(reply, "file"));
		struct stat file;

		result = file_open_regular(control_fd, name, O_NOFOLLOW, &file);
		unlinkat(control_fd, name, 0);
	} else {
		print_message("%s; reading the rings without the exporter", error.text);
	}
	json_decref(reply);
	if (client)
		control_client_free(client);
	close(control_fd);
	return result;
}

static int read_rings(const struct settings *settings, const char *folder)
{
	struct ring_copy **copies = NULL;
	size_t capacity = 0;
	size_t count = 0;
	DIR *listing = opendir(folder);

	if (!listing)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (!text_ends_with(entry->d_name, SEGMENT_SUFFIX))
			continue;
		copies = memory_reserve(copies, &capacity, count + 1, sizeof(struct ring_copy *));

		int result = ring_copy_open(dirfd(listing), entry->d_name, RING_FROM_HOST,
					    &copies[count]);
		if (result < 0 && result != -ENOENT)
			print_message("leaving out %s/%s: %s", folder, entry->d_name,
				      reader_error_text(result));
		count += result == 0;
	}
	closedir(listing);

	struct symbol_service *symbols = symbol_service_new(settings);
	struct capture_writer writer = {.symbolizer = symbolizer_new(symbols)};
	int fd = memfd_create("snapshot", MFD_CLOEXEC);
	if (capture_writer_attach(&writer, fd) == 0)
		ring_copies_write(copies, count, &writer);
	symbolizer_free(writer.symbolizer);
	symbol_service_free(symbols);
	while (count)
		ring_copy_free(copies[--count]);
	free(copies);

	int result = capture_writer_finish(&writer);
	if (result < 0 && fd >= 0)
		close(fd);
	return result < 0 ? result : fd;
}

static int add_default_output(struct settings *settings)
{
	struct error error;
	time_t now = time(NULL);
	char stamp[32] = "";
	char name[96];
	struct tm local;

	if (settings->server || settings->outputs.count)
		return 0;
	if (localtime_r(&now, &local))
		strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &local);
	snprintf(name, sizeof name, "ringprof-snapshot-%s-%d" CAPTURE_SUFFIX, stamp, (int)getpid());

	int result = settings_set(settings, "output", name, &error);
	if (result < 0)
		print_message("%s", error.text);
	return result;
}

static int take_snapshots(struct replay_options *options, const struct interner *folders)
{
	char **paths = memory_zeroed(folders->count, sizeof *paths);
	int status = EXIT_FAILURE;
	bool failed = false;
	size_t count = 0;

	for (uint32_t id = 0; id < folders->count; id++) {
		const char *folder = interner_key(folders, id, NULL);
		int fd = ask_exporter(folder);

		if (fd < 0)
			fd = read_rings(&options->settings, folder);
		failed |= fd < 0;
		if (fd < 0)
			print_message("can't read the rings in %s: %s", folder, strerror(-fd));
		else if (lseek(fd, 0, SEEK_END) <= (off_t)sizeof(struct chunk_header))
			close(fd);
		else if (asprintf(&paths[count++], "/dev/fd/%d", fd) < 0)
			memory_exhausted();
	}
	if (count == 0 && !failed)
		print_message("found no samples: no program is being profiled%s",
			      options->folders.count ? " there"
						     : "; for a sidecar's folder, give --dir");
	if (count && add_default_output(&options->settings) == 0)
		status = replay_deliver(options, paths, count);
	while (count)
		free(paths[--count]);
	free(paths);
	return failed ? EXIT_FAILURE : status;
}

static int snapshot_main(char **argv)
{
	struct replay_options options;
	struct interner folders = {0};
	int status = replay_options_read(&options, &snapshot_subcommand, argv);

	if (status == COMMAND_CONTINUE && options.words.count) {
		print_message(
			"snapshot takes only options, such as --dir FOLDER and -o FILE, not \"%s\"",
			options.words.items[0]);
		status = EXIT_USAGE;
	}
	for (size_t i = 0; status == COMMAND_CONTINUE && i < options.folders.count; i++)
		interner_add(&folders, options.folders.items[i], strlen(options.folders.items[i]));
	if (status == COMMAND_CONTINUE && folders.count == 0)
		find_folders(&folders);
	if (status == COMMAND_CONTINUE)
		status = take_snapshots(&options, &folders);
	interner_fini(&folders);
	replay_options_fini(&options);
	return status;
}

static const struct command_option own_options[] = {
	{.name = "dir",
	 .argument = "FOLDER",
	 .help = "A folder of rings; by default all of yours",
	 .field_off = offsetof(struct replay_options, folders),
	 .parse = replay_options_append},
	{.setting = "output", .help = ".rcap, or any output of `ringprof replay`"},
	{.shared = replay_filter_options},
	{.setting = "server"},
	{.name = "shift-to-now", .field_off = offsetof(struct replay_options, shift_to_now)},
	{.setting = "debug-path"},
	{.setting = "quiet"},
	{.shared = replay_delivery_options},
	{0},
};

const struct command snapshot_subcommand = {
	.name = "snapshot",
	.summary = "Save what the rings of running programs hold now",
	.usage = "[--dir FOLDER]... [-o FILE]... [OPTION]...",
	.description =
		"Saves the samples that the rings of running programs hold now, with their names.\n"
		"Without --output, writes a capture in the current folder.\n",
	.options = own_options,
	.max_operands = SIZE_MAX, /* snapshot_main refuses them, with advice */
	.run = snapshot_main,
};
