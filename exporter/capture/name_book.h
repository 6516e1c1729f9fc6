/* The modules that captures speak of, and the names that they hold for their addresses. */
#ifndef EXPORTER_CAPTURE_NAME_BOOK_H
#define EXPORTER_CAPTURE_NAME_BOOK_H

#include "exporter/capture/dictionary.h"
#include "exporter/symbolize/symbolizer.h"

#define NAME_BOOK_MAX_BYTES ((size_t)1 << 30)

enum name_quality {
	NAME_MISSING,
	NAME_OFFSET, /* only where the function starts */
	NAME_FUNCTION,
	NAME_WITH_LINE,
	NAME_BY_RULE, /* which no binary may undo */
};

/* All zeros is an empty book. */
struct name_book {
	struct interner descriptions;
	struct module **modules; /* by description */
	size_t module_capacity;
	struct interner texts;
	struct interner lines;      /* arrays of struct book_line */
	struct interner addresses;  /* a module's serial, and the address */
	struct book_entry *entries; /* by address */
	size_t entry_capacity;
	bool has_ruled_names;

	/* The dictionary that the last chunk of names belonged to. */
	uint64_t dictionary;
	struct book_definition *definitions[TABLE_COUNT];
	size_t definition_capacity[TABLE_COUNT];
};

void name_book_fini(struct name_book *book);
bool name_book_is_full(const struct name_book *book);

/* Borrowed, and the same for equal descriptions. NULL when the description is malformed. */
struct module *name_book_module(struct name_book *book, const uint8_t *description, size_t size);
/* Takes in a chunk of names. -EBADMSG, or -EFBIG when the book is full. */
int name_book_read(struct name_book *book, const struct chunk_header *header, struct cursor *in);

/* Keeps the name unless the book has one that is as good. */
void name_book_offer(struct name_book *book, const struct module *module, uint64_t address,
		     const struct symbol_line *lines, size_t line_count);
/* `lines` may be NULL. Their text is valid as long as the book. */
enum name_quality name_book_find(const struct name_book *book, const struct module *module,
				 uint64_t address, struct symbol_line lines[NAME_MAX_LINES],
				 size_t *line_count);

#endif
