/* Applies random changes to a tag set, and compares it with a plain array of strings. */
#include "collector/tags/tag_set.h"

#include <criterion/criterion.h>
#include <stdio.h>

#define KEY_COUNT 24

static char model[KEY_COUNT][TAG_MAX_VALUE_BYTES + 1];
static bool is_set[KEY_COUNT];

/* Keys of many lengths, which share their first and last letters. */
static const char *key_of(size_t index)
{
	static char key[TAG_MAX_KEY_BYTES + 1];

	snprintf(key, sizeof key, "k%0*zuz", (int)(index / 2 + 1), index);
	return key;
}

static size_t model_bytes(void)
{
	size_t size = 0;

	for (size_t i = 0; i < KEY_COUNT; i++)
		if (is_set[i])
			size += sizeof(struct tag_header) + strlen(key_of(i)) + strlen(model[i]);
	return size;
}

static bool matches_model(const struct tag_set *set)
{
	for (size_t i = 0; i < KEY_COUNT; i++) {
		struct tag_change wanted;
		struct tag_view found;
		size_t start;
		size_t end;

		tag_change_from_text(&wanted, key_of(i), NULL);
		if (tag_set_find(set, &wanted, &start, &end, &found) != is_set[i] ||
		    (is_set[i] && (found.header.value_bytes != strlen(model[i]) ||
				   memcmp(found.value, model[i], strlen(model[i])) != 0)))
			return false;
	}
	return set->size == model_bytes();
}

Test(tag_set, follows_a_model_through_random_changes)
{
	static struct tag_set sets[2];
	unsigned seed = 1;
	size_t current = 0;
	int refusals = 0;

	for (int step = 0; step < 20000; step++) {
		size_t index = (size_t)rand_r(&seed) % KEY_COUNT;
		size_t length = (size_t)rand_r(&seed) % (step % 3 ? 20 : TAG_MAX_VALUE_BYTES + 1);
		bool removes = rand_r(&seed) % 5 == 0;
		char value[TAG_MAX_VALUE_BYTES + 1] = "";
		struct tag_change change;

		for (size_t i = 0; i < length; i++)
			value[i] = (char)(1 + rand_r(&seed) % 255);
		tag_change_from_text(&change, key_of(index), removes ? NULL : value);
		if (tag_set_apply(&sets[!current], &sets[current], &change) == 0) {
			current = !current;
			is_set[index] = !removes;
			memcpy(model[index], value, sizeof value);
		} else {
			refusals++;
			cr_assert_gt(model_bytes() + length + 32, RINGPROF_TAGS_MAX_BYTES);
		}
		if (!matches_model(&sets[current]))
			cr_assert_fail("step %d", step);
	}
	cr_expect_gt(refusals, 0);
}
