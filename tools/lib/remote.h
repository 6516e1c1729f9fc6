/* What the subcommands that talk to a running exporter share. Each says why it failed. */
#ifndef TOOLS_LIB_REMOTE_H
#define TOOLS_LIB_REMOTE_H

#include "exporter/service/control/client.h"

#include <stdbool.h>

#define REMOTE_DIR_HELP "  --dir FOLDER   The exporter's folder; needed only when you run several\n"

#define REMOTE_CHOICE_HELP                                                                         \
	"  --app NAME     Every host of this application\n"                                        \
	"  --pid PID      The host that knows itself by this PID\n"                                \
	"  --id ID        The host whose id starts so; see `ringprof status`\n"

/* What those three flags gave. */
struct remote_choice {
	const char *app, *pid, *id;
};

struct remote_flag {
	const char *name;   /* with its dashes; NULL ends the list */
	const char **value; /* a switch gets its own name */
	bool is_switch;
};

/* Takes `flags` from anywhere in `argv`, and leaves there the other words, at most `max_words`.
 * Returns -1 to go on, or else the exit status: it prints `usage` for --help. */
int remote_read_flags(char **argv, const char *usage, const struct remote_flag *flags,
		      size_t max_words);

bool remote_add_choice(json_t *request, const struct remote_choice *choice);

/* Without `folder`: RINGPROF_SIDECAR's exporter, or this user's only one. NULL on failure. */
struct control_client *remote_connect(const char *folder);
/* Connects, and takes `request`. Returns the reply, for json_decref, or NULL. */
json_t *remote_call(const char *folder, json_t *request, int timeout_ms);

#endif
