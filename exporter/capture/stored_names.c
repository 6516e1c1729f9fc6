#include "exporter/capture/stored_names.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"
#include "exporter/symbolize/rules/stack_rewriter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Text is ids in `texts`. */
struct stored_line {
	uint32_t function;
	uint32_t system_name;
	uint32_t file;
	uint32_t start_line;
	uint32_t line;
};

struct stored_entry {
	uint32_t lines;
	enum name_quality quality;
};

/* Of a module, a file or a function. */
struct stored_definition {
	bool known;
	bool has_file;
	struct stored_line line;
	struct module *module;
};

static void forget_dictionary(struct stored_names *book)
{
	for (size_t i = 0; i < TABLE_COUNT; i++) {
		free(book->definitions[i]);
		book->definitions[i] = NULL;
		book->definition_capacity[i] = 0;
	}
}

void stored_names_fini(struct stored_names *book)
{
	forget_dictionary(book);
	for (uint32_t id = 0; id < book->descriptions.count; id++)
		module_release(book->modules[id]);
	free(book->modules);
	free(book->entries);
	interner_fini(&book->descriptions);
	interner_fini(&book->texts);
	interner_fini(&book->lines);
	interner_fini(&book->addresses);
	*book = (struct stored_names){0};
}

bool stored_names_is_full(const struct stored_names *book)
{
	/* A module takes about as much again as its description. */
	return 3 * book->descriptions.memory_bytes + book->texts.memory_bytes +
		       book->lines.memory_bytes + book->addresses.memory_bytes >
	       STORED_NAMES_MAX_BYTES;
}

struct module *stored_names_module(struct stored_names *book, const uint8_t *description,
				   size_t size)
{
	uint32_t count = book->descriptions.count;
	uint32_t id = interner_add(&book->descriptions, description, size);

	if (id == count) {
		book->modules = memory_reserve(book->modules, &book->module_capacity,
					       (size_t)count + 1, sizeof(struct module *));
		book->modules[id] = module_from_description(description, size);
	}
	return book->modules[id];
}

static void offer(struct stored_names *book, const struct module *module, uint64_t address,
		  const struct stored_line *lines, size_t count, bool has_file)
{
	enum name_quality quality = has_file && lines[0].line ? NAME_WITH_LINE : NAME_FUNCTION;
	uint64_t key[] = {module->serial, address};
	uint32_t id = interner_add(&book->addresses, key, sizeof key);

	if (module_is_offset_name(module, interner_key(&book->texts, lines[0].function, NULL)))
		quality = NAME_OFFSET;
	for (size_t i = 0; i < count; i++)
		if (strcmp(interner_key(&book->texts, lines[i].system_name, NULL),
			   RULES_APPLIED_MARK) == 0)
			quality = NAME_BY_RULE;
	book->has_ruled_names |= quality == NAME_BY_RULE;
	book->entries = memory_reserve(book->entries, &book->entry_capacity, book->addresses.count,
				       sizeof *book->entries);
	if (book->entries[id].quality < quality)
		book->entries[id] = (struct stored_entry){
			interner_add(&book->lines, lines, count * sizeof *lines), quality};
}

static uint32_t add_text(struct stored_names *book, const char *text)
{
	return interner_add(&book->texts, text, strlen(text));
}

void stored_names_offer(struct stored_names *book, const struct module *module, uint64_t address,
			const struct symbol_line *lines, size_t line_count)
{
	size_t count = line_count < NAME_MAX_LINES ? line_count : NAME_MAX_LINES;
	struct stored_line kept[NAME_MAX_LINES];

	for (size_t i = 0; i < count; i++) {
		const struct symbol_line *line = &lines[i + 1 == count ? line_count - 1 : i];

		kept[i].function = add_text(book, line->function);
		kept[i].system_name = add_text(book, line->system_name);
		kept[i].file = add_text(book, line->file);
		kept[i].start_line = line->start_line;
		kept[i].line = line->line;
	}
	if (count)
		offer(book, module, address, kept, count, *lines[0].file);
}

enum name_quality stored_names_find(const struct stored_names *book, const struct module *module,
				    uint64_t address, struct symbol_line lines[NAME_MAX_LINES],
				    size_t *line_count)
{
	uint64_t key[] = {module->serial, address};
	uint32_t id;
	size_t size;

	*line_count = 0;
	if (!interner_find(&book->addresses, key, sizeof key, &id))
		return NAME_MISSING;

	const struct stored_line *kept = interner_key(&book->lines, book->entries[id].lines, &size);
	*line_count = size / sizeof *kept;
	for (size_t i = 0; lines && i < *line_count; i++)
		lines[i] = (struct symbol_line){
			.function = interner_key(&book->texts, kept[i].function, NULL),
			.system_name = interner_key(&book->texts, kept[i].system_name, NULL),
			.file = interner_key(&book->texts, kept[i].file, NULL),
			.line = kept[i].line,
			.start_line = kept[i].start_line,
		};
	return book->entries[id].quality;
}

/* NULL when it was in a chunk that is lost. */
static const struct stored_definition *look_up(const struct stored_names *book, enum table table,
					       uint64_t id)
{
	return id < book->definition_capacity[table] && book->definitions[table][id].known
		       ? &book->definitions[table][id]
		       : NULL;
}

static uint32_t take_text(struct stored_names *book, struct cursor *in, size_t *size)
{
	const uint8_t *text = take_bytes(in, NAME_MAX_TEXT_BYTES, size);

	return interner_add(&book->texts, text, *size);
}

static void take_function(struct stored_names *book, struct cursor *in,
			  struct stored_definition *out)
{
	const struct stored_definition *file = look_up(book, TABLE_FILE, take_number(in));
	size_t size;

	out->has_file = file != NULL;
	out->line.file = file ? file->line.file : add_text(book, "");
	out->line.start_line = (uint32_t)take_number(in);
	out->line.function = take_text(book, in, &size);
	out->line.system_name = take_text(book, in, &size);
	if (size == 0)
		out->line.system_name = out->line.function;
}

static void take_definition(struct stored_names *book, struct definition_ids *ids,
			    struct cursor *in, unsigned operation)
{
	struct stored_definition definition = {.known = true};
	enum table table;
	uint32_t id = definition_take(ids, in, operation, &table);
	size_t size;

	if (table == TABLE_MODULE) {
		const uint8_t *description = take_bytes(in, DESCRIPTION_MAX_BYTES, &size);

		definition.module = stored_names_module(book, description, size);
		in->bad |= !definition.module;
	} else if (table == TABLE_FILE) {
		definition.line.file = take_text(book, in, &size);
	} else if (table == TABLE_FUNCTION) {
		take_function(book, in, &definition);
	} else {
		in->bad = true;
	}
	if (in->bad)
		return;
	book->definitions[table] =
		memory_reserve(book->definitions[table], &book->definition_capacity[table],
			       (size_t)id + 1, sizeof definition);
	book->definitions[table][id] = definition;
}

struct reading {
	const struct module *module;
	uint64_t address;
	uint64_t function;
};

static void take_name(struct stored_names *book, struct cursor *in, struct reading *reading)
{
	struct stored_line lines[NAME_MAX_LINES];
	bool whole = reading->module != NULL;
	bool has_file = false;

	reading->address += take_difference(in);

	size_t count = take_below(in, NAME_MAX_LINES + 1);
	for (size_t i = 0; i < count; i++) {
		reading->function += take_difference(in);

		const struct stored_definition *function =
			look_up(book, TABLE_FUNCTION, reading->function);
		uint64_t line = take_difference(in);
		whole &= function != NULL;
		if (!function)
			continue;
		lines[i] = function->line;
		lines[i].line = (uint32_t)(function->line.start_line + line);
		has_file |= i == 0 && function->has_file;
	}
	if (whole && count && !in->bad)
		offer(book, reading->module, reading->address, lines, count, has_file);
}

int stored_names_read(struct stored_names *book, const struct chunk_header *header,
		      struct cursor *in)
{
	struct reading reading = {0};
	struct definition_ids ids;

	if (stored_names_is_full(book))
		return -EFBIG;
	if (book->dictionary != header->dictionary)
		forget_dictionary(book);
	book->dictionary = header->dictionary;
	definition_ids_take(&ids, in);
	while (in->at < in->end && !in->bad) {
		unsigned operation = *in->at++;

		if (operation >= OP_DEFINE_NEXT) {
			take_definition(book, &ids, in, operation);
		} else if (operation == OP_MODULE) {
			const struct stored_definition *module =
				look_up(book, TABLE_MODULE, take_number(in));

			reading.module = module ? module->module : NULL;
		} else if (operation == OP_NAME) {
			take_name(book, in, &reading);
		} else {
			in->bad = true;
		}
	}
	return in->bad ? -EBADMSG : 0;
}
