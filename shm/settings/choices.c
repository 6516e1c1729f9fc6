#include "shm/settings/choices.h"

#include "shm/ring/profile_type.h"

#include <stdio.h>
#include <string.h>

/* In the order of their bits. Types of one kind give the same word, which does no harm. */
static void add_profile_kinds(struct choice_list *choices)
{
	for (uint32_t bit = 1; bit; bit <<= 1)
		for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
			if (profile_type_table[type].kind_bit == bit)
				choices->items[choices->count++] =
					(struct setting_choice){profile_type_table[type].kind, bit};
}

_Static_assert(2 * PROFILE_TYPE_COUNT < MAX_CHOICES, "room for the kinds, or for the measures");

void choices_of_setting(const struct setting *row, struct choice_list *choices)
{
	choices->count = 0;
	if (row->takes_profile_kinds)
		add_profile_kinds(choices);
	for (const struct setting_choice *choice = row->choices; choice && choice->word; choice++)
		choices->items[choices->count++] = *choice;
}

void choices_drop_aliases(struct choice_list *choices)
{
	size_t kept = 0;

	for (size_t i = 0; i < choices->count; i++) {
		size_t first = 0;

		while (first < kept && choices->items[first].value != choices->items[i].value)
			first++;
		if (first == kept)
			choices->items[kept++] = choices->items[i];
	}
	choices->count = kept;
}

static void append(struct help_text *out, const char *text, size_t max_bytes)
{
	size_t used = strlen(out->text);

	snprintf(out->text + used, sizeof out->text - used, "%.*s", (int)strnlen(text, max_bytes),
		 text);
}

struct help_text choices_fill_in(const char *pattern, const struct choice_list *choices)
{
	const char *opening = strchr(pattern, '{');
	const char *closing = opening ? strchr(opening, '}') : NULL;
	struct help_text out = {""};

	if (closing) {
		append(&out, pattern, (size_t)(opening - pattern));
		for (size_t i = 0; i < choices->count; i++) {
			if (i > 0 && i == choices->count - 1)
				append(&out, opening + 1, (size_t)(closing - opening - 1));
			else if (i > 0)
				append(&out, ", ", sizeof out.text);
			append(&out, choices->items[i].word, sizeof out.text);
		}
		pattern = closing + 1;
	}
	append(&out, pattern, sizeof out.text);
	return out;
}

struct help_text setting_accepts(const struct setting *row)
{
	struct choice_list choices;

	choices_of_setting(row, &choices);
	choices_drop_aliases(&choices);
	return choices_fill_in(row->accepts, &choices);
}
