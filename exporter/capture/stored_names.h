/* The modules that a replay's captures mention, and the names that they hold for their addresses.
 */
#ifndef EXPORTER_CAPTURE_STORED_NAMES_H
#define EXPORTER_CAPTURE_STORED_NAMES_H

#include "exporter/capture/dictionary.h"
#include "exporter/symbolize/symbolizer.h"

#define STORED_NAMES_MAX_BYTES ((size_t)1 << 30)

enum name_quality {
	NAME_MISSING,
	NAME_OFFSET, /* gives only the function's start */
	NAME_FUNCTION,
	NAME_WITH_LINE,
	NAME_BY_RULE, /* a stack rule set it, so no binary may replace it */
};

/* All zeros is empty. */
struct stored_names {
	MAP(struct module *) modules; /* by description; NULL for a malformed one */
	struct interner texts;
	struct interner lines;            /* arrays of struct stored_line */
	MAP(struct stored_entry) entries; /* by a module's serial, and the address */
	bool has_ruled_names;

	/* The dictionary that the last chunk of names belonged to. */
	uint64_t dictionary;
	ARRAY(struct stored_definition) definitions[TABLE_COUNT];
};

void stored_names_fini(struct stored_names *names);
bool stored_names_is_full(const struct stored_names *names);

/* Borrowed, and the same for equal descriptions. NULL when the description is malformed. */
struct module *stored_names_module(struct stored_names *names, const uint8_t *description,
				   size_t size);
/* Adds a chunk of names. Fails with -EBADMSG, or -EFBIG when it is full. */
int stored_names_read(struct stored_names *names, const struct chunk_header *header,
		      struct cursor *in);

/* Keeps the name, unless there already is one that is as good. */
void stored_names_offer(struct stored_names *names, const struct module *module, uint64_t address,
			const struct symbol_line *lines, size_t line_count);
/* `lines` may be NULL. Their text is valid as long as `names`. */
enum name_quality stored_names_find(const struct stored_names *names, const struct module *module,
				    uint64_t address, struct symbol_line lines[NAME_MAX_LINES],
				    size_t *line_count);

#endif
