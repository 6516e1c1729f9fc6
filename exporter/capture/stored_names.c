#include "exporter/capture/stored_names.h"
#include "exporter/base/memory.h"
#include "exporter/capture/description.h"
#include "exporter/symbolize/rules/stack_rewriter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Text fields are ids in `texts`. */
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

/* The definition of a module, a file or a function. */
struct stored_definition {
	bool known;
	bool has_file;
	struct stored_line line;
	struct module *module;
};

static void forget_dictionary(struct stored_names *names)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		free(names->definitions[i].items);
	memset(names->definitions, 0, sizeof names->definitions);
}

void stored_names_fini(struct stored_names *names)
{
	forget_dictionary(names);
	for (uint32_t id = 0; id < names->modules.keys.count; id++)
		module_release(names->modules.items[id]);
	map_fini(&names->modules);
	map_fini(&names->entries);
	interner_fini(&names->texts);
	interner_fini(&names->lines);
}

bool stored_names_is_full(const struct stored_names *names)
{
	/* A module takes about as much again as its description. */
	return 3 * names->modules.keys.memory_bytes + names->texts.memory_bytes +
		       names->lines.memory_bytes + names->entries.keys.memory_bytes >
	       STORED_NAMES_MAX_BYTES;
}

struct module *stored_names_module(struct stored_names *names, const uint8_t *description,
				   size_t size)
{
	struct module **module = map_at(&names->modules, description, size);

	if (!*module)
		*module = module_from_description(description, size);
	return *module;
}

static void offer(struct stored_names *names, const struct module *module, uint64_t address,
		  const struct stored_line *lines, size_t count, bool has_file)
{
	enum name_quality quality = has_file && lines[0].line ? NAME_WITH_LINE : NAME_FUNCTION;
	uint64_t key[] = {module->serial, address};
	struct stored_entry *entry = map_at(&names->entries, key, sizeof key);

	if (module_is_offset_name(module, interner_key(&names->texts, lines[0].function, NULL)))
		quality = NAME_OFFSET;
	for (size_t i = 0; i < count; i++)
		if (strcmp(interner_key(&names->texts, lines[i].system_name, NULL),
			   RULES_APPLIED_MARK) == 0)
			quality = NAME_BY_RULE;
	names->has_ruled_names |= quality == NAME_BY_RULE;
	if (entry->quality < quality)
		*entry = (struct stored_entry){
			interner_add(&names->lines, lines, count * sizeof *lines), quality};
}

void stored_names_offer(struct stored_names *names, const struct module *module, uint64_t address,
			const struct symbol_line *lines, size_t line_count)
{
	size_t count = line_count < NAME_MAX_LINES ? line_count : NAME_MAX_LINES;
	struct stored_line kept[NAME_MAX_LINES];

	for (size_t i = 0; i < count; i++) {
		const struct symbol_line *line = &lines[i + 1 == count ? line_count - 1 : i];

		kept[i].function = interner_add_text(&names->texts, line->function);
		kept[i].system_name = interner_add_text(&names->texts, line->system_name);
		kept[i].file = interner_add_text(&names->texts, line->file);
		kept[i].start_line = line->start_line;
		kept[i].line = line->line;
	}
	if (count)
		offer(names, module, address, kept, count, *lines[0].file);
}

enum name_quality stored_names_find(const struct stored_names *names, const struct module *module,
				    uint64_t address, struct symbol_line lines[NAME_MAX_LINES],
				    size_t *line_count)
{
	uint64_t key[] = {module->serial, address};
	const struct stored_entry *entry = map_find(&names->entries, key, sizeof key);
	size_t size;

	*line_count = 0;
	if (!entry)
		return NAME_MISSING;

	const struct stored_line *kept = interner_key(&names->lines, entry->lines, &size);
	*line_count = size / sizeof *kept;
	for (size_t i = 0; lines && i < *line_count; i++)
		lines[i] = (struct symbol_line){
			.function = interner_key(&names->texts, kept[i].function, NULL),
			.system_name = interner_key(&names->texts, kept[i].system_name, NULL),
			.file = interner_key(&names->texts, kept[i].file, NULL),
			.line = kept[i].line,
			.start_line = kept[i].start_line,
		};
	return entry->quality;
}

/* NULL when it was in a chunk that is lost. */
static const struct stored_definition *look_up(const struct stored_names *names, enum table table,
					       uint64_t id)
{
	const struct stored_definition *items = names->definitions[table].items;

	return id < names->definitions[table].capacity && items[id].known ? &items[id] : NULL;
}

static uint32_t take_text(struct stored_names *names, struct cursor *in, size_t *size)
{
	const uint8_t *text = take_bytes(in, NAME_MAX_TEXT_BYTES, size);

	return interner_add(&names->texts, text, *size);
}

static void take_function(struct stored_names *names, struct cursor *in,
			  struct stored_definition *out)
{
	const struct stored_definition *file = look_up(names, TABLE_FILE, take_number(in));
	size_t size;

	out->has_file = file != NULL;
	out->line.file = file ? file->line.file : interner_add_text(&names->texts, "");
	out->line.start_line = (uint32_t)take_number(in);
	out->line.function = take_text(names, in, &size);
	out->line.system_name = take_text(names, in, &size);
	if (size == 0)
		out->line.system_name = out->line.function;
}

static void take_definition(struct stored_names *names, struct definition_ids *ids,
			    struct cursor *in, unsigned operation)
{
	struct stored_definition definition = {.known = true};
	enum table table;
	uint32_t id = definition_take(ids, in, operation, &table);
	size_t size;

	if (table == TABLE_MODULE) {
		const uint8_t *description = take_bytes(in, DESCRIPTION_MAX_BYTES, &size);

		definition.module = stored_names_module(names, description, size);
		in->bad |= !definition.module;
	} else if (table == TABLE_FILE) {
		definition.line.file = take_text(names, in, &size);
	} else if (table == TABLE_FUNCTION) {
		take_function(names, in, &definition);
	} else {
		in->bad = true;
	}
	if (!in->bad)
		*array_at(&names->definitions[table], id) = definition;
}

struct name_cursor {
	const struct module *module;
	uint64_t address;
	uint64_t function;
};

static void take_name(struct stored_names *names, struct cursor *in, struct name_cursor *position)
{
	struct stored_line lines[NAME_MAX_LINES];
	bool whole = position->module != NULL;
	bool has_file = false;

	position->address += take_difference(in);

	size_t count = take_below(in, NAME_MAX_LINES + 1);
	for (size_t i = 0; i < count; i++) {
		position->function += take_difference(in);

		const struct stored_definition *function =
			look_up(names, TABLE_FUNCTION, position->function);
		uint64_t line = take_difference(in);
		whole &= function != NULL;
		if (!function)
			continue;
		lines[i] = function->line;
		lines[i].line = (uint32_t)(function->line.start_line + line);
		has_file |= i == 0 && function->has_file;
	}
	if (whole && count && !in->bad)
		offer(names, position->module, position->address, lines, count, has_file);
}

int stored_names_read(struct stored_names *names, const struct chunk_header *header,
		      struct cursor *in)
{
	struct name_cursor position = {0};
	struct definition_ids ids;

	if (stored_names_is_full(names))
		return -EFBIG;
	if (names->dictionary != header->dictionary)
		forget_dictionary(names);
	names->dictionary = header->dictionary;
	definition_ids_take(&ids, in);
	while (in->at < in->end && !in->bad) {
		unsigned operation = *in->at++;

		if (operation >= OP_DEFINE_NEXT) {
			take_definition(names, &ids, in, operation);
		} else if (operation == OP_MODULE) {
			const struct stored_definition *module =
				look_up(names, TABLE_MODULE, take_number(in));

			position.module = module ? module->module : NULL;
		} else if (operation == OP_NAME) {
			take_name(names, in, &position);
		} else {
			in->bad = true;
		}
	}
	return in->bad ? -EBADMSG : 0;
}
