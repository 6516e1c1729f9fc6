#include "exporter/model/module_names.h"
#include "exporter/base/memory.h"
#include "exporter/model/path_text.h"

#include <stdlib.h>
#include <string.h>

/* Many packages each have a views.py or an __init__.py. */
#define SOURCE_PATH_PARTS 2

static struct interner copy_table(const struct interner *table)
{
	struct interner copy = {0};

	for (uint32_t id = 0; id < table->count; id++) {
		size_t size;
		const void *key = interner_key(table, id, &size);

		interner_add(&copy, key, size);
	}
	return copy;
}

/* As in libz.so.1+0x1a2b. */
static bool is_offset_in(const char *name, const char *module)
{
	if (strncmp(name, module, strlen(module)) != 0)
		return false;
	name += strlen(module);
	return strncmp(name, "+0x", strlen("+0x")) == 0 && !strchr(name, ' ');
}

static uint32_t add_function(struct profile *profile, const struct profile_location *location,
			     uint32_t id)
{
	struct profile_function function = *profile_function(profile, id);
	const char *name = profile_string(profile, function.name);
	bool is_compiled = location->mapping != PROFILE_NO_MAPPING;
	AUTO_FREE char *path = path_normalized(profile_string(
		profile,
		is_compiled ? profile_mapping(profile, location->mapping)->path : function.file));
	const char *module = path_tail(path, is_compiled ? 1 : SOURCE_PATH_PARTS);
	/* A function that a rule renamed gets no module. Its location normally has no mapping, but
	 * keeps one if it also holds a function that was not renamed. */
	bool is_renamed = location->line_count > 1 && !function.file && !function.start_line;

	if (*module && !is_renamed && !is_offset_in(name, module)) {
		AUTO_FREE char *text = memory_format("%s (%s)", name, module);

		function.name = profile_add_string(profile, text);
	}
	return profile_add_function(profile, &function);
}

static void add_location(struct profile *profile, const struct profile_location *location)
{
	AUTO_FREE struct profile_line *lines = memory_zeroed(location->line_count, sizeof *lines);

	for (uint32_t i = 0; i < location->line_count; i++)
		lines[i] = (struct profile_line){
			add_function(profile, location, location->lines[i].function),
			location->lines[i].line};
	profile_add_location(profile, location->mapping, location->address, lines,
			     location->line_count);
}

const struct profile *module_names_new(const struct profile *source)
{
	struct profile *named = memory_copy(source, sizeof *source);

	named->strings = copy_table(&source->strings);
	named->functions = copy_table(&source->functions);
	/* Renaming makes no two locations equal, so each keeps its id, and the stacks stay valid.
	 */
	named->locations = (struct interner){0};
	for (uint32_t id = 0; id < source->locations.count; id++)
		add_location(named, profile_location(source, id));
	return named;
}

void module_names_free(const struct profile *named)
{
	struct profile *owned = (struct profile *)named;

	if (!owned)
		return;
	interner_fini(&owned->strings);
	interner_fini(&owned->functions);
	interner_fini(&owned->locations);
	free(owned);
}
