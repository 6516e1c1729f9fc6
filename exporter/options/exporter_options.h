/* The options of ringprof-exporter. */
#ifndef EXPORTER_OPTIONS_EXPORTER_OPTIONS_H
#define EXPORTER_OPTIONS_EXPORTER_OPTIONS_H

#include "exporter/options/flags.h"

#include <sys/types.h>

/* Numbers are 0 unless given. */
struct exporter_options {
	const char *folder;
	pid_t owner;
	pid_t command;
	pid_t stderr_of;
	uint64_t stderr_inode;
	bool summary;
	bool version;
};

extern const struct command exporter_command;

#endif
