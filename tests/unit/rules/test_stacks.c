#include "exporter/symbolize/rules/stack_rewriter.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

/* Stacks are written root first, and "a+b" means b inlined into a. */
static size_t parse_stack(struct profile *profile, char *text, uint32_t locations[16])
{
	size_t first = 16;

	for (char *frame; (frame = strsep(&text, ";"));) {
		struct profile_line lines[4];
		size_t inner = 4;

		for (char *name; (name = strsep(&frame, "+"));) {
			struct profile_function function = {
				.name = profile_add_string(profile, name)};

			lines[--inner] =
				(struct profile_line){profile_add_function(profile, &function), 1};
		}
		locations[--first] = profile_add_location(profile, PROFILE_NO_MAPPING, 0,
							  lines + inner, 4 - inner);
	}
	memmove(locations, locations + first, (16 - first) * sizeof *locations);
	return 16 - first;
}

static void expect(const char *lines, const char *stack, const char *expected)
{
	struct profile *profile = profile_new();
	struct settings settings;
	uint32_t locations[16];
	char text[256];
	int used = 0;

	settings_init(&settings);
	cr_assert_eq(settings_set(&settings, "rules", lines, NULL), 0, "%s", lines);
	struct rules *rules = rules_new(&settings);
	struct stack_rewriter *rewriter = stack_rewriter_new(rules, profile);
	snprintf(text, sizeof text, "%s", stack);
	size_t count =
		stack_rewriter_apply(rewriter, locations, parse_stack(profile, text, locations));
	while (count-- > 0) {
		const struct profile_location *location =
			profile_location(profile, locations[count]);

		for (uint32_t i = location->line_count; i-- > 0;)
			used += snprintf(
				text + used, sizeof text - used, "%s%s",
				profile_string(
					profile,
					profile_function(profile, location->lines[i].function)
						->name),
				i       ? "+"
				: count ? ";"
					: "");
	}
	cr_expect_str_eq(text, expected, "%s: %s", lines, text);
	stack_rewriter_free(rewriter);
	rules_free(rules);
	settings_fini(&settings);
	profile_free(profile);
}

Test(rules, dropping_never_loses_a_stack_or_a_marker)
{
	expect("drop b", "a;b+c;bb;b", "a;c;bb");
	expect("drop *", "a;b", "[dropped]");
	expect("drop *", "[truncated];b", "[truncated]");
	expect("drop file::open(char\\*)", "file::open(char*);file::open(char)",
	       "file::open(char)");
}

Test(rules, cuts_are_at_the_outermost_match_inlined_or_not)
{
	expect("cut b", "a+b+c;d;b;e", "a+b");
	expect("cut-callers b", "r;a+b;c+b;d", "b;c+b;d");
	expect("cut-callers c\ncut-callees b", "a;b;c", "a;b");
}

Test(rules, renames_take_groups_feed_later_rules_and_merge_neighbours)
{
	expect("rename *<*> -> $1", "vector<int>;f", "vector;f");
	expect("rename /^job_\\d+$/ -> job", "job_1+job_2;job_3;f;f", "job;f;f");
	expect("rename a -> b\ndrop b", "a;b;c", "c");
}
