#include "exporter/symbolize/rules/stack_rewriter.h"
#include "exporter/base/memory.h"
#include "exporter/model/window.h"

#include <stdlib.h>
#include <string.h>

#define NO_LOCATION UINT32_MAX

/* What the rules do to one function in one module. */
struct function_rewrite {
	uint32_t function; /* itself, or what it is renamed to */
	bool renamed;
	bool dropped;
	bool cuts_callees;
	bool cuts_callers;
};

struct location_rewrite {
	uint32_t location; /* what replaces it, or NO_LOCATION */
	uint32_t as_root; /* the same without its outer functions, if a rule cuts the callers of one
			   */
	bool known;
	bool cuts_callees;
	bool cuts_callers;
	bool is_single_renamed; /* it is one renamed function, so repeats in a row are merged */
};

struct stack_rewriter {
	const struct rules *rules;
	struct profile *profile;
	MAP(struct function_rewrite) functions;   /* by a function's id and a mapping's */
	ARRAY(struct location_rewrite) locations; /* by location id */
};

struct stack_rewriter *stack_rewriter_new(const struct rules *rules, struct profile *profile)
{
	return rules ? MEMORY_NEW(stack_rewriter, .rules = rules, .profile = profile) : NULL;
}

void stack_rewriter_free(struct stack_rewriter *rewriter)
{
	if (!rewriter)
		return;
	map_fini(&rewriter->functions);
	free(rewriter->locations.items);
	free(rewriter);
}

/* Rules never apply to markers, so they can't hide that time was lost or a stack was truncated. */
static bool is_marker(const char *name)
{
	for (enum marker marker = 0; marker < MARKER_COUNT; marker++)
		if (strcmp(name, marker_name(marker)) == 0)
			return true;
	return strcmp(name, RULES_DROPPED_NAME) == 0;
}

static struct function_rewrite rewrite_function(struct stack_rewriter *rewriter, uint32_t id,
						uint32_t mapping)
{
	struct profile *profile = rewriter->profile;
	const struct profile_function *function = profile_function(profile, id);
	const char *name = profile_string(profile, function->name);
	uint32_t path = mapping == PROFILE_NO_MAPPING ? 0 : profile_mapping(profile, mapping)->path;
	bool was_ruled_in_capture =
		strcmp(profile_string(profile, function->system_name), RULES_APPLIED_MARK) == 0;

	if (was_ruled_in_capture && strcmp(name, RULES_DROPPED_NAME) == 0)
		return (struct function_rewrite){.function = id, .dropped = true};
	if (is_marker(name) && !was_ruled_in_capture)
		return (struct function_rewrite){.function = id};

	struct frame_actions actions =
		rules_match_frame(rewriter->rules, name, profile_string(profile, function->file),
				  profile_string(profile, path));
	struct function_rewrite rewrite = {id, actions.new_name || was_ruled_in_capture,
					   actions.dropped, actions.cuts_callees,
					   actions.cuts_callers};
	if (rewrite.renamed) {
		uint32_t text = actions.new_name ? profile_add_string(profile, actions.new_name)
						 : function->name;

		rewrite.function = profile_add_function(
			profile, &(struct profile_function){.name = text, .system_name = text});
	}
	free(actions.new_name);
	return rewrite;
}

static struct function_rewrite cached_function(struct stack_rewriter *rewriter,
					       const struct profile_location *location,
					       uint32_t line)
{
	uint32_t key[] = {location->lines[line].function, location->mapping};
	uint32_t count = rewriter->functions.keys.count;
	struct function_rewrite *rewrite = map_at(&rewriter->functions, key, sizeof key);

	if (rewriter->functions.keys.count > count)
		*rewrite = rewrite_function(rewriter, key[0], key[1]);
	return *rewrite;
}

/* Adds a location with what the rules leave of its lines [first, end), or returns NO_LOCATION. A
 * location has a line for each inlined function, the innermost first. */
static uint32_t rewrite_lines(struct stack_rewriter *rewriter,
			      const struct profile_location *location, uint32_t first, uint32_t end,
			      bool *is_single_renamed)
{
	AUTO_FREE struct profile_line *lines = memory_zeroed(end - first, sizeof *lines);
	bool has_old_name = false;
	size_t count = 0;
	uint32_t id = NO_LOCATION;

	for (uint32_t i = first; i < end; i++) {
		struct function_rewrite rewrite = cached_function(rewriter, location, i);

		if (rewrite.dropped ||
		    (rewrite.renamed && count && lines[count - 1].function == rewrite.function))
			continue;
		lines[count++] = (struct profile_line){
			rewrite.function, rewrite.renamed ? 0 : location->lines[i].line};
		has_old_name |= !rewrite.renamed;
	}
	/* If every line was renamed, the module and address are left out: they would reveal the old
	 * names. */
	if (count)
		id = profile_add_location(rewriter->profile,
					  has_old_name ? location->mapping : PROFILE_NO_MAPPING,
					  has_old_name ? location->address : 0, lines, count);
	*is_single_renamed = count == 1 && !has_old_name;
	return id;
}

static struct location_rewrite rewrite_location(struct stack_rewriter *rewriter, uint32_t id)
{
	const struct profile_location *location = profile_location(rewriter->profile, id);
	struct location_rewrite rewrite = {.known = true};
	uint32_t first = location->line_count;
	uint32_t root_end = location->line_count;

	/* Walk from the outermost inlined function inward. The first match of each kind of cut
	 * wins. */
	while (first > 0 && !rewrite.cuts_callees) {
		struct function_rewrite line = cached_function(rewriter, location, --first);

		if (line.cuts_callers && !rewrite.cuts_callers)
			root_end = first + 1;
		rewrite.cuts_callers |= line.cuts_callers;
		rewrite.cuts_callees = line.cuts_callees;
	}
	rewrite.as_root =
		rewrite_lines(rewriter, location, first, root_end, &rewrite.is_single_renamed);
	rewrite.location = rewrite_lines(rewriter, location, first, location->line_count,
					 &rewrite.is_single_renamed);
	return rewrite;
}

static struct location_rewrite cached_location(struct stack_rewriter *rewriter, uint32_t id)
{
	struct location_rewrite *rewrite = array_at(&rewriter->locations, id);

	if (!rewrite->known)
		*rewrite = rewrite_location(rewriter, id);
	return *rewrite;
}

size_t stack_rewriter_apply(struct stack_rewriter *rewriter, uint32_t *locations, size_t count)
{
	size_t leaf = count; /* what is kept grows down from the root's end of the array */
	bool has_new_root = false;

	for (size_t i = count; i-- > 0;) {
		struct location_rewrite rewrite = cached_location(rewriter, locations[i]);

		if (rewrite.cuts_callers && !has_new_root) {
			has_new_root = true;
			rewrite.location = rewrite.as_root;
			leaf = count;
		}
		bool repeats = rewrite.is_single_renamed && leaf < count &&
			       locations[leaf] == rewrite.location;
		if (rewrite.location != NO_LOCATION && !repeats)
			locations[--leaf] = rewrite.location;
		if (rewrite.cuts_callees)
			break;
	}
	if (leaf == count) {
		locations[0] = profile_add_marker(rewriter->profile, RULES_DROPPED_NAME);
		return 1;
	}
	memmove(locations, locations + leaf, (count - leaf) * sizeof *locations);
	return count - leaf;
}
