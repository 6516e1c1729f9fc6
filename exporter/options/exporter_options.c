#include "exporter/options/exporter_options.h"

#include "shm/session/session.h"

#include <errno.h>
#include <stdlib.h>

#define FIELD(member) offsetof(struct exporter_options, member)

static int parse_positive(const char *name, const char *value, uint64_t max, uint64_t *number,
			  struct error *error)
{
	char *end;

	errno = 0;
	*number = strtoull(value, &end, 10);
	if (errno || *end || *value == '-' || !*number || *number > max)
		return error_set(error, -EINVAL, "--%s needs a positive number, not \"%s\"", name,
				 value);
	return 0;
}

static int parse_inode(void *field, const char *name, char *value, struct error *error)
{
	return parse_positive(name, value, UINT64_MAX, field, error);
}

static int parse_pid(void *field, const char *name, char *value, struct error *error)
{
	uint64_t number;
	int result = parse_positive(name, value, INT32_MAX, &number, error);

	if (result == 0)
		*(pid_t *)field = (pid_t)number;
	return result;
}

static const struct command_option options[] = {
	{.name = "dir",
	 .argument = "FOLDER",
	 .help = "Where the rings are, made if missing; by default RINGPROF_SIDECAR",
	 .field_off = FIELD(folder)},
	{.setting = "tag",
	 .help = "A tag for every host that has none of that key; may be repeated"},
	{.name = "summary",
	 .help = "Print the hottest functions at the end",
	 .field_off = FIELD(summary)},
	{.name = "owner",
	 .argument = "PID",
	 .help = "For `ringprof run`: end with this process, and remove FOLDER",
	 .field_off = FIELD(owner),
	 .parse = parse_pid},
	{.name = "command",
	 .argument = "PID",
	 .help = "For `ringprof run`: check the profile against the CPU time of this process and "
		 "its descendants",
	 .field_off = FIELD(command),
	 .parse = parse_pid},
	{.name = "stderr-of",
	 .argument = "PID",
	 .help = "For ringprof_start: write messages to that process's standard error",
	 .field_off = FIELD(stderr_of),
	 .parse = parse_pid},
	{.name = "stderr-inode",
	 .argument = "NUMBER",
	 .help = "Do so only while that is still the pipe with this inode",
	 .field_off = FIELD(stderr_inode),
	 .parse = parse_inode},
	{.name = "version", .help = "Print the version", .field_off = FIELD(version)},
	{.scopes = SCOPE_EXPORTER},
	{0},
};

const struct command exporter_command = {
	.name = SESSION_EXPORTER_NAME,
	.summary = "Turn the samples of running programs into profiles",
	.usage = "--dir FOLDER [--server URL] [-o FILE]... [OPTION]...",
	.description =
		"Reads the rings in FOLDER, and sends their profiles to a server or to files,\n"
		"until SIGTERM or SIGINT. Run it yourself only as a sidecar: `ringprof run` and\n"
		"ringprof_start start their own.\n",
	.options = options,
};
