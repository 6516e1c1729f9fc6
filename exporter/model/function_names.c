#include "exporter/model/function_names.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/function_pairs.h"
#include "exporter/model/path_text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PARENTHESES_COLUMNS (sizeof " ()" - 1)
#define ELLIPSIS_COLUMNS (sizeof "..." - 1)

static const char *tail_of(const struct named_function *function, bool of_module, unsigned parts)
{
	return path_tail(of_module ? function->identity.module : function->identity.file, parts);
}

/* Of functions with one name, gives a place to each whose last `parts` path parts are unique. */
static void assign_unique_tails(struct named_function *const *functions, size_t count,
				bool of_module, unsigned parts)
{
	AUTO(interner) tails = {0};
	AUTO_FREE uint32_t *tail_ids = memory_zeroed(count, sizeof *tail_ids);
	AUTO_FREE uint32_t *tail_counts = memory_zeroed(count, sizeof *tail_counts);

	for (size_t i = 0; i < count; i++) {
		const char *tail = tail_of(functions[i], of_module, parts);

		tail_ids[i] = interner_add_text(&tails, tail);
		tail_counts[tail_ids[i]]++;
	}
	for (size_t i = 0; i < count; i++) {
		const char *tail = tail_of(functions[i], of_module, parts);

		if (!functions[i]->place && *tail && tail_counts[tail_ids[i]] == 1)
			functions[i]->place = tail;
	}
}

static void assign_places(struct named_function **functions, size_t count)
{
	for (int of_module = 0; of_module < 2; of_module++) {
		size_t left = 0;

		for (unsigned parts = 1; parts <= PATH_MAX_TAIL_PARTS; parts++)
			assign_unique_tails(functions, count, of_module, parts);
		assign_unique_tails(functions, count, of_module, PATH_WHOLE);
		for (size_t i = 0; i < count; i++)
			if (!functions[i]->place)
				functions[left++] = functions[i];
		count = left;
	}
}

static int compare_names(const void *left, const void *right)
{
	return strcmp((*(struct named_function *const *)left)->identity.name,
		      (*(struct named_function *const *)right)->identity.name);
}

static void write_texts(struct function_names *names)
{
	AUTO_FREE struct named_function **sorted =
		(struct named_function **)memory_zeroed(names->count, sizeof(void *));

	for (uint32_t id = 0; id < names->count; id++)
		sorted[id] = &names->functions[id];
	qsort((void *)sorted, names->count, sizeof(void *), compare_names);
	for (size_t first = 0, end = 0; first < names->count; first = end) {
		while (end < names->count && compare_names(&sorted[first], &sorted[end]) == 0)
			end++;
		if (end - first > 1)
			assign_places(sorted + first, end - first);
	}
	for (uint32_t id = 0; id < names->count; id++) {
		struct named_function *function = &names->functions[id];

		function->text = function->place ? memory_format("%s (%s)", function->identity.name,
								 function->place)
						 : function->identity.name;
	}
}

static void add_first_side(struct function_names *names)
{
	names->functions = memory_zeroed((size_t)names->sides[0].count + names->sides[1].count,
					 sizeof *names->functions);
	for (; names->count < names->sides[0].count; names->count++)
		names->functions[names->count].identity = names->sides[0].functions[names->count];
}

void function_names_init(struct function_names *names, const struct profile *profile)
{
	*names = (struct function_names){0};
	function_identities_init(&names->sides[0], profile);
	add_first_side(names);
	write_texts(names);
}

void function_names_init_pair(struct function_names *names, const struct profile *before,
			      const struct profile *after)
{
	*names = (struct function_names){0};
	function_identities_init(&names->sides[0], before);
	function_identities_init(&names->sides[1], after);
	add_first_side(names);
	names->second_ids = function_pairs_find(names->sides);
	for (uint32_t id = 0; id < names->sides[1].count; id++) {
		const struct distinct_function *newer = &names->sides[1].functions[id];
		bool is_new = names->second_ids[id] == FUNCTION_UNPAIRED;

		if (is_new)
			names->second_ids[id] = names->count++;

		struct distinct_function *shown = &names->functions[names->second_ids[id]].identity;
		if (is_new || *newer->file || (!*shown->file && *newer->module))
			*shown = *newer;
	}
	write_texts(names);
}

void function_names_fini(struct function_names *names)
{
	for (uint32_t id = 0; id < names->count; id++)
		if (names->functions[id].place)
			free((char *)names->functions[id].text);
	free(names->functions);
	free(names->second_ids);
	function_identities_fini(&names->sides[0]);
	function_identities_fini(&names->sides[1]);
}

uint32_t function_names_id(const struct function_names *names, size_t side, uint32_t location,
			   uint32_t line)
{
	const struct function_identities *identities = &names->sides[side];
	uint32_t id = identities->ids[identities->first_frames[location] + line];

	return side ? names->second_ids[id] : id;
}

void function_names_of_sample(const struct function_names *names, size_t side, uint32_t sample,
			      struct function_ids *ids)
{
	const struct profile *profile = names->sides[side].profile;
	size_t depth;
	const uint32_t *stack = profile_sample_stack(profile, sample, &depth);

	ids->count = 0;
	for (size_t frame = 0; frame < depth; frame++)
		for (uint32_t i = 0; i < profile_location(profile, stack[frame])->line_count; i++)
			*array_append(ids) = function_names_id(names, side, stack[frame], i);
}

char *function_name_shortened(const char *name, const char *place, size_t columns)
{
	if (!place || columns < PARENTHESES_COLUMNS + 3 * ELLIPSIS_COLUMNS)
		return text_shortened(name, columns);

	/* The name keeps a third of the room, if it needs that much. */
	size_t room = columns - PARENTHESES_COLUMNS;
	AUTO_FREE char *short_place =
		text_shortened(place, room - MIN(MAX(strlen(name), ELLIPSIS_COLUMNS), room / 3));
	AUTO_FREE char *short_name = text_shortened(name, room - strlen(short_place));
	return memory_format("%s (%s)", short_name, short_place);
}
