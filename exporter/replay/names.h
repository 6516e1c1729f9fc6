/* Names for a replay: a capture's own, unless the files on this machine give better ones. */
#ifndef EXPORTER_REPLAY_NAMES_H
#define EXPORTER_REPLAY_NAMES_H

#include "exporter/capture/stored_names.h"

struct replay_names {
	const struct settings *settings;
	struct stored_names *stored;
	struct symbol_service *symbols;
	struct symbolizer *local;
	struct symbolizer *symbolizer; /* answers in the order asked, for the captures' modules */
};

/* Both are borrowed, and `names` must stay in place. */
void replay_names_init(struct replay_names *names, const struct settings *settings,
		       struct stored_names *stored);
void replay_names_fini(struct replay_names *names);

enum binary_state {
	BINARY_ABSENT,
	BINARY_DIFFERENT, /* another build is in its place */
	BINARY_FOUND,
	BINARY_NONE, /* the code never had a file */
};

enum binary_state replay_names_find_binary(const struct replay_names *names,
					   const struct module *module);

#endif
