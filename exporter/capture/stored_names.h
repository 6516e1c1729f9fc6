/* The modules that captures speak of, and the names that they hold for their addresses. */
#ifndef EXPORTER_CAPTURE_STORED_NAMES_H
#define EXPORTER_CAPTURE_STORED_NAMES_H

#include "exporter/capture/dictionary.h"
#include "exporter/symbolize/symbolizer.h"

#define STORED_NAMES_MAX_BYTES ((size_t)1 << 30)

enum name_quality {
	NAME_MISSING,
	NAME_OFFSET, /* only where the function starts */
	NAME_FUNCTION,
	NAME_WITH_LINE,
	NAME_BY_RULE, /* which no binary may undo */
};

/* All zeros is an empty book. */
struct stored_names {
	struct interner descriptions;
	struct module **modules; /* by description */
	size_t module_capacity;
	struct interner texts;
	struct interner lines;        /* arrays of struct stored_line */
	struct interner addresses;    /* a module's serial, and the address */
	struct stored_entry *entries; /* by address */
	size_t entry_capacity;
	bool has_ruled_names;

	/* The dictionary that the last chunk of names belonged to. */
	uint64_t dictionary;
	struct stored_definition *definitions[TABLE_COUNT];
	size_t definition_capacity[TABLE_COUNT];
};

void stored_names_fini(struct stored_names *book);
bool stored_names_is_full(const struct stored_names *book);

/* Borrowed, and the same for equal descriptions. NULL when the description is malformed. */
struct module *stored_names_module(struct stored_names *book, const uint8_t *description,
				   size_t size);
/* Takes in a chunk of names. -EBADMSG, or -EFBIG when the book is full. */
int stored_names_read(struct stored_names *book, const struct chunk_header *header,
		      struct cursor *in);

/* Keeps the name unless the book has one that is as good. */
void stored_names_offer(struct stored_names *book, const struct module *module, uint64_t address,
			const struct symbol_line *lines, size_t line_count);
/* `lines` may be NULL. Their text is valid as long as the book. */
enum name_quality stored_names_find(const struct stored_names *book, const struct module *module,
				    uint64_t address, struct symbol_line lines[NAME_MAX_LINES],
				    size_t *line_count);

#endif
