#include "exporter/service/control/commands.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/control/memory_commands.h"
#include "exporter/service/mailbox.h"
#include "shm/settings/output_format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* File names are reused round-robin, so clients that die leave at most this many files behind. */
#define SNAPSHOT_NAMES (2 * CONTROL_MAX_SLOW_COMMANDS)

/* Saves what the rings hold as a capture in the control folder. The client removes the file. */
static int control_snapshot(const struct control_context *context, const json_t *request,
			    json_t *reply, struct error *error)
{
	AUTO_CLOSE int folder_fd = openat(context->folder_fd, CONTROL_FOLDER_NAME,
					  O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	char name[32];

	(void)request;
	if (folder_fd < 0)
		return error_set(error, -errno, "can't take a snapshot: %s", strerror(errno));
	snprintf(name, sizeof name, "snapshot-%u" CAPTURE_SUFFIX,
		 context->counters->snapshots++ % SNAPSHOT_NAMES);
	unlinkat(folder_fd, name, 0);

	AUTO_CLOSE int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno : mailbox_snapshot(context->mailbox, fd);
	if (result < 0) {
		unlinkat(folder_fd, name, 0);
		return error_set(error, result, "can't take a snapshot: %s", strerror(-result));
	}
	json_object_set_new(reply, "file", json_string(name));
	return 0;
}

static int control_version(const struct control_context *context, const json_t *request,
			   json_t *reply, struct error *error)
{
	(void)context, (void)request, (void)error;
	json_object_set_new(reply, "version", json_string(RINGPROF_VERSION));
	return 0;
}

static int control_flush(const struct control_context *context, const json_t *request,
			 json_t *reply, struct error *error)
{
	(void)request, (void)reply;
	memory_ask_for_dumps(context);
	return mailbox_flush(context->mailbox, context->settings->stop_timeout_ns, error);
}

static const struct command {
	const char *name;
	control_handler *run;
	bool slow; /* it may block */
} commands[] = {
	{"snapshot", control_snapshot, true}, {"version", control_version, false},
	{"status", control_status, false},    {"top", control_top, true},
	{"flush", control_flush, true},       {"set", control_set, true},
	{"memory", control_memory, true},     {0},
};

static int run(const struct control_context *context, const json_t *request, json_t *reply,
	       struct error *error)
{
	_Atomic int *slow_commands = &context->counters->slow_commands;
	const char *name = json_text_at(request, "command");
	const struct command *command = commands;
	int result;

	if (!*name)
		return error_set(error, -EINVAL, "a request is a JSON object with a \"command\"");
	while (command->name && strcmp(command->name, name) != 0)
		command++;
	if (!command->name)
		return error_set(error, -ENOSYS,
				 "this exporter (" RINGPROF_VERSION ") has no command \"%.64s\"",
				 name);
	if (!command->slow)
		return command->run(context, request, reply, error);
	if (atomic_fetch_add(slow_commands, 1) < CONTROL_MAX_SLOW_COMMANDS)
		result = command->run(context, request, reply, error);
	else
		result = error_set(error, -EBUSY,
				   "the exporter is busy with %d other commands; try again",
				   CONTROL_MAX_SLOW_COMMANDS);
	atomic_fetch_sub(slow_commands, 1);
	return result;
}

char *control_dispatch(const struct control_context *context, const char *request, size_t size)
{
	struct error error = {""};
	json_auto_t *parsed = json_loadb(request, size, 0, NULL);
	json_auto_t *reply = json_object();

	if (run(context, parsed, reply, &error) < 0)
		json_object_set_new(reply, "error", json_from_text(error.text));

	char *text = json_dumps(reply, JSON_COMPACT);
	if (!text)
		memory_exhausted();
	return text;
}
