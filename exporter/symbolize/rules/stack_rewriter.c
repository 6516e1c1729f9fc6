#include "exporter/symbolize/rules/stack_rewriter.h"
#include "exporter/base/memory.h"
#include "exporter/model/window.h"

#include <stdlib.h>
#include <string.h>

#define NO_LOCATION UINT32_MAX

/* The verdict on one function in one module. */
struct function_fate {
	uint32_t function; /* itself, or what it is renamed to */
	bool renamed;
	bool dropped;
	bool cuts_callees;
	bool cuts_callers;
};

struct location_fate {
	uint32_t location; /* what replaces it, or NO_LOCATION */
	uint32_t as_root;  /* the same, where it is the first to cut its callers */
	bool known;
	bool cuts_callees;
	bool cuts_callers;
	bool is_one_new_name;
};

struct stack_rewriter {
	const struct rules *rules;
	struct profile *profile;
	struct interner judged; /* a function's id and a mapping's */
	struct function_fate *functions;
	size_t function_capacity;
	struct location_fate *locations; /* by location id */
	size_t location_capacity;
};

struct stack_rewriter *stack_rewriter_new(const struct rules *rules, struct profile *profile)
{
	if (!rules)
		return NULL;

	struct stack_rewriter *rewriter = memory_zeroed(1, sizeof *rewriter);
	rewriter->rules = rules;
	rewriter->profile = profile;
	return rewriter;
}

void stack_rewriter_free(struct stack_rewriter *rewriter)
{
	if (!rewriter)
		return;
	interner_fini(&rewriter->judged);
	free(rewriter->functions);
	free(rewriter->locations);
	free(rewriter);
}

/* No rule hides that time was lost or a stack cut short. */
static bool is_marker(const char *name)
{
	for (enum marker marker = 0; marker < MARKER_COUNT; marker++)
		if (strcmp(name, marker_name(marker)) == 0)
			return true;
	return strcmp(name, RULES_DROPPED_NAME) == 0;
}

static struct function_fate judge(struct stack_rewriter *rewriter, uint32_t id, uint32_t mapping)
{
	struct profile *profile = rewriter->profile;
	const struct profile_function *function = profile_function(profile, id);
	const char *name = profile_string(profile, function->name);
	uint32_t path = mapping == PROFILE_NO_MAPPING ? 0 : profile_mapping(profile, mapping)->path;
	bool is_ruled =
		strcmp(profile_string(profile, function->system_name), RULES_APPLIED_MARK) == 0;

	if (is_ruled && strcmp(name, RULES_DROPPED_NAME) == 0)
		return (struct function_fate){.function = id, .dropped = true};
	if (is_marker(name) && !is_ruled)
		return (struct function_fate){.function = id};

	struct frame_verdict verdict =
		rules_judge_frame(rewriter->rules, name, profile_string(profile, function->file),
				  profile_string(profile, path));
	struct function_fate fate = {id, verdict.new_name || is_ruled, verdict.dropped,
				     verdict.cuts_callees, verdict.cuts_callers};
	if (fate.renamed) {
		uint32_t text = verdict.new_name ? profile_add_string(profile, verdict.new_name)
						 : function->name;

		fate.function = profile_add_function(
			profile, &(struct profile_function){.name = text, .system_name = text});
	}
	free(verdict.new_name);
	return fate;
}

static struct function_fate function_fate(struct stack_rewriter *rewriter,
					  const struct profile_location *location, uint32_t line)
{
	uint32_t key[] = {location->lines[line].function, location->mapping};
	uint32_t count = rewriter->judged.count;
	uint32_t id = interner_add(&rewriter->judged, key, sizeof key);

	rewriter->functions = memory_reserve(rewriter->functions, &rewriter->function_capacity,
					     (size_t)id + 1, sizeof *rewriter->functions);
	if (id == count)
		rewriter->functions[id] = judge(rewriter, key[0], key[1]);
	return rewriter->functions[id];
}

/* A location of what the rules leave of lines `first` to before `end`. */
static uint32_t rewrite_lines(struct stack_rewriter *rewriter,
			      const struct profile_location *location, uint32_t first, uint32_t end,
			      bool *is_one_new_name)
{
	struct profile_line *lines = memory_zeroed(end - first, sizeof *lines);
	bool has_old_name = false;
	size_t count = 0;
	uint32_t id = NO_LOCATION;

	for (uint32_t i = first; i < end; i++) {
		struct function_fate fate = function_fate(rewriter, location, i);

		if (fate.dropped ||
		    (fate.renamed && count && lines[count - 1].function == fate.function))
			continue;
		lines[count++] = (struct profile_line){fate.function,
						       fate.renamed ? 0 : location->lines[i].line};
		has_old_name |= !fate.renamed;
	}
	/* Without an old name, the module and address would only give away what was there. */
	if (count)
		id = profile_add_location(rewriter->profile,
					  has_old_name ? location->mapping : PROFILE_NO_MAPPING,
					  has_old_name ? location->address : 0, lines, count);
	*is_one_new_name = count == 1 && !has_old_name;
	free(lines);
	return id;
}

static struct location_fate judge_location(struct stack_rewriter *rewriter, uint32_t id)
{
	const struct profile_location *location = profile_location(rewriter->profile, id);
	struct location_fate fate = {.known = true};
	uint32_t first = location->line_count;
	uint32_t root_end = location->line_count;

	while (first > 0 && !fate.cuts_callees) {
		struct function_fate line = function_fate(rewriter, location, --first);

		if (line.cuts_callers && !fate.cuts_callers)
			root_end = first + 1;
		fate.cuts_callers |= line.cuts_callers;
		fate.cuts_callees = line.cuts_callees;
	}
	fate.as_root = rewrite_lines(rewriter, location, first, root_end, &fate.is_one_new_name);
	fate.location = rewrite_lines(rewriter, location, first, location->line_count,
				      &fate.is_one_new_name);
	return fate;
}

static struct location_fate location_fate(struct stack_rewriter *rewriter, uint32_t id)
{
	rewriter->locations = memory_reserve(rewriter->locations, &rewriter->location_capacity,
					     (size_t)id + 1, sizeof *rewriter->locations);
	if (!rewriter->locations[id].known)
		rewriter->locations[id] = judge_location(rewriter, id);
	return rewriter->locations[id];
}

size_t stack_rewriter_apply(struct stack_rewriter *rewriter, uint32_t *locations, size_t count)
{
	size_t leaf = count; /* what is kept grows down from the root's end of the array */
	bool has_new_root = false;

	for (size_t i = count; i-- > 0;) {
		struct location_fate fate = location_fate(rewriter, locations[i]);

		if (fate.cuts_callers && !has_new_root) {
			has_new_root = true;
			fate.location = fate.as_root;
			leaf = count;
		}
		bool repeats =
			fate.is_one_new_name && leaf < count && locations[leaf] == fate.location;
		if (fate.location != NO_LOCATION && !repeats)
			locations[--leaf] = fate.location;
		if (fate.cuts_callees)
			break;
	}
	if (leaf == count) {
		locations[0] = profile_add_marker(rewriter->profile, RULES_DROPPED_NAME);
		return 1;
	}
	memmove(locations, locations + leaf, (count - leaf) * sizeof *locations);
	return count - leaf;
}
