#include "exporter/base/text.h"
#include "tests/unit/encode/builder.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#define BAD "\xef\xbf\xbd"

TestSuite(model, .init = builder_set_up, .fini = builder_tear_down);

Test(model, each_byte_of_invalid_utf8_becomes_one_replacement_character)
{
	static const char *const cases[][2] = {
		{"plain \xc3\xa9 \xe2\x82\xac \xf4\x8f\xbf\xbf",
		 "plain \xc3\xa9 \xe2\x82\xac \xf4\x8f\xbf\xbf"},
		{"x\xffy", "x" BAD "y"},
		{"\x80", BAD},
		{"cut\xe2\x82", "cut" BAD BAD},
		{"\xc0\xaf", BAD BAD},                 /* overlong */
		{"\xe0\x9f\xbf", BAD BAD BAD},         /* overlong */
		{"\xed\xa0\x80", BAD BAD BAD},         /* a surrogate */
		{"\xf4\x90\x80\x80", BAD BAD BAD BAD}, /* past U+10FFFF */
		{"\xf0\x9f\x98x", BAD BAD BAD "x"},    /* cut short, with more text after it */
		{"\xe2\xe2\x82\xac", BAD "\xe2\x82\xac"},
		{"\xf8\x88\x80\x80\x80", BAD BAD BAD BAD BAD}, /* five bytes */
		{"\xef\xbf\xbf" BAD, "\xef\xbf\xbf" BAD},      /* U+FFFF and U+FFFD are valid */
	};

	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
		cr_assert_str_eq(profile_string(profile, profile_add_string(profile, cases[i][0])),
				 cases[i][1]);
	cr_assert_str_eq(profile_string(profile, profile_add_text(profile, "x\0y", 3)),
			 "x" BAD "y");
	cr_assert_eq(profile_add_text(profile, NULL, 0), 0);
}

Test(model, label_sets_ignore_order_and_the_later_value_wins)
{
	uint32_t set = make_labels(
		WORDS("b", "old", "gone", "x", "a", "1", "b", "2", "", "no key", "gone", ""));
	size_t count;
	const struct profile_label *labels = profile_label_set(profile, set, &count);

	cr_assert_eq(set, make_labels(WORDS("a", "1", "b", "2")));
	cr_assert_eq(count, 2);
	cr_assert_str_eq(profile_string(profile, labels[0].key), "a");
}

Test(model, equal_samples_merge_and_never_overflow)
{
	for (int i = 0; i < 3; i++) {
		add_weight(make_stack(WORDS("leaf", "main")), make_labels(WORDS("a", "1")), 5);
		add_weight(make_stack(WORDS("leaf", "main")), make_labels(WORDS("a", "2")),
			   INT64_MAX);
	}
	cr_assert_eq(profile->samples.count, 2);
	cr_assert_eq(profile->values[0].count, 3);
	cr_assert_eq(profile->values[0].weight, 15);
	cr_assert_eq(profile->values[1].weight, INT64_MAX);
}

Test(model, text_is_cut_between_characters_and_printed_harmlessly)
{
	char *text = text_printable("\x1b[2J\n\xc2\x9b \xc3\xa9\xff\xe2\x80\xa8");

	cr_assert_str_eq(text, "\\x1b[2J\\x0a\\xc2\\x9b \xc3\xa9\\xff\\xe2\\x80\\xa8");
	free(text);
	cr_assert_eq(text_prefix_bytes("x\xe2\x82\xac", 3), 1);
	cr_assert_eq(text_prefix_bytes("x\xe2\x82\xac", 4), 4);
	cr_assert_eq(text_prefix_bytes("x", 100), 1);
}

Test(model, measures_keep_their_released_order)
{
	static const char *const released[] = {"cpu",           "wall",        "inuse_space",
					       "inuse_objects", "alloc_space", "alloc_objects"};
	struct measure_list list =
		measures_to_choose(TYPE_BIT(PROFILE_CPU) | TYPE_BIT(PROFILE_WALL) | TYPES_MEMORY);

	cr_assert_eq(list.count, sizeof released / sizeof *released);
	for (size_t i = 0; i < list.count; i++)
		cr_assert_str_eq(list.items[i]->name, released[i]);
	cr_assert_str_eq(measure_first(TYPES_MEMORY)->name, "inuse_space");
	cr_assert_null(measure_named("samples"));
}

Test(model, each_profile_type_has_the_columns_that_the_outputs_print)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *info = &profile_type_table[type];

		cr_assert(info->series && info->route && info->phrase, "%s", info->name);
		cr_assert_eq(measure_named(info->weight.name), &info->weight, "%s", info->name);
		cr_assert(info->weight.type == type && info->count.type == type &&
				  info->count.is_count,
			  "%s", info->name);
		if (type != PROFILE_CPU && !info->is_gauge)
			cr_assert(info->help.weight && info->help.lost &&
					  (info->help.count || !info->weighs_bytes),
				  "%s", info->name);
	}
}
