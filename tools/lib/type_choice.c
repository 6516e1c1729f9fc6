#include "tools/lib/type_choice.h"
#include "exporter/base/memory.h"
#include "tools/lib/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct type_list {
	char text[400];
};

static bool is_called(const struct sample_type *type, const char *name)
{
	return strcmp(type->name, name) == 0 || strcmp(type->alias, name) == 0;
}

/* Returns NULL if the input has no such type. */
static const struct sample_type *find_type(const struct diff_input *input, const char *name)
{
	for (size_t i = 0; i < input->type_count; i++)
		if (is_called(&input->types[i], name))
			return &input->types[i];
	return NULL;
}

/* Whether a pair has this type, which may be NULL. If so, that pair is chosen. */
static bool choose_holder(struct type_choice *choice, const struct sample_type *type)
{
	for (size_t i = 0; i < choice->count; i++) {
		if (choice->pairs[i].sides[0] == type || choice->pairs[i].sides[1] == type) {
			choice->chosen = i;
			return true;
		}
	}
	return false;
}

/* CPU and wall time each have "samples", which only their titles tell apart. */
static void pair_types(struct type_choice *choice, const struct diff_input inputs[2],
		       bool needs_one_title)
{
	for (size_t i = 0; i < inputs[0].type_count; i++) {
		for (size_t j = 0; j < inputs[1].type_count; j++) {
			const struct sample_type *before = &inputs[0].types[i];
			const struct sample_type *after = &inputs[1].types[j];

			if ((is_called(before, after->name) || is_called(before, after->alias)) &&
			    strcmp(before->unit, after->unit) == 0 &&
			    (!needs_one_title || strcmp(before->title, after->title) == 0) &&
			    !choose_holder(choice, before) && !choose_holder(choice, after))
				choice->pairs[choice->count++] =
					(struct type_pair){{before, after}};
		}
	}
}

static bool choose_called(struct type_choice *choice, const char *name, const char *unit)
{
	for (size_t i = 0; i < choice->count; i++) {
		const struct sample_type *const *sides = choice->pairs[i].sides;

		if ((is_called(sides[0], name) || is_called(sides[1], name)) &&
		    (!unit || strcmp(sides[0]->unit, unit) == 0)) {
			choice->chosen = i;
			return true;
		}
	}
	return false;
}

/* The default is never a secondary count that both files happen to have: the "samples" of a CPU
 * profile can't be compared with those of a wall-clock profile. */
static bool choose_default(struct type_choice *choice, const struct diff_input inputs[2])
{
	struct measure_list measures = measures_to_choose(TYPES_ALL);

	for (size_t i = 0; i < measures.count; i++)
		if (choose_called(choice, measures.items[i]->name, measures.items[i]->unit))
			return true;
	return choose_holder(choice, inputs[0].named_default) ||
	       choose_holder(choice, inputs[1].named_default) ||
	       choose_holder(choice, inputs[0].main_type) ||
	       choose_holder(choice, inputs[1].main_type);
}

static struct type_list list_types(const struct diff_input *input)
{
	struct type_list list = {""};
	size_t used = 0;

	for (size_t i = 0; i < input->type_count && used < sizeof list.text; i++)
		if (find_type(input, input->types[i].name) == &input->types[i])
			used += (size_t)snprintf(list.text + used, sizeof list.text - used,
						 "%s%.80s", i ? ", " : "", input->types[i].name);
	return list;
}

static int choose_by_names(struct type_choice *choice, const struct diff_input inputs[2],
			   char *const paths[2], const char *const names[2])
{
	struct type_pair pair = {
		{find_type(&inputs[0], names[0]), find_type(&inputs[1], names[1])}};

	if (!pair.sides[0] && !pair.sides[1] && !measure_named(names[0]))
		return print_failure(
			EXIT_USAGE,
			"--type needs one of the files' sample types. %s holds %s, and %s holds %s",
			paths[0], list_types(&inputs[0]).text, paths[1],
			list_types(&inputs[1]).text);
	for (size_t side = 0; side < 2; side++) {
		if (pair.sides[side])
			continue;
		return print_failure(
			EXIT_FAILURE,
			"can't compare %.80s: %s has none; it holds %s. --type chooses "
			"another, and "
			"--type BEFORE,AFTER one of each file",
			names[side], paths[side], list_types(&inputs[side]).text);
	}
	if (strcmp(pair.sides[0]->unit, pair.sides[1]->unit) != 0)
		return print_failure(
			EXIT_FAILURE,
			"can't compare %.80s: its unit is %.80s in %s and %.80s in %s, and neither "
			"converts to the other",
			names[0], pair.sides[0]->unit, paths[0], pair.sides[1]->unit, paths[1]);
	choice->chosen = choice->count++;
	choice->pairs[choice->chosen] = pair;
	return EXIT_SUCCESS;
}

int type_choice_make(struct type_choice *choice, const struct diff_input inputs[2],
		     char *const paths[2], const char *wanted)
{
	*choice = (struct type_choice){
		.pairs = memory_zeroed(inputs[0].type_count + 1, sizeof *choice->pairs)};
	pair_types(choice, inputs, true);
	pair_types(choice, inputs, false);
	if (wanted ? choose_called(choice, wanted, NULL) : choose_default(choice, inputs))
		return EXIT_SUCCESS;

	AUTO_FREE char *first = memory_copy_string(wanted ? wanted : inputs[0].main_type->name);
	char *comma = wanted ? strchr(first, ',') : NULL;
	if (comma)
		*comma++ = '\0';

	const char *names[] = {first, comma ? comma + strspn(comma, " ") : first};
	return choose_by_names(choice, inputs, paths, names);
}
