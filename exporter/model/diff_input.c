#include "exporter/model/diff_input.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

void sample_type_add(struct sample_type *type, uint32_t sample, double value)
{
	type->values = memory_reserve(type->values, &type->value_capacity, (size_t)sample + 1,
				      sizeof *type->values);
	type->values[sample] += value;
	type->total += value;
	type->magnitude += value < 0 ? -value : value;
}

static void add_measure(struct diff_input *input, const struct measure *measure)
{
	struct sample_type *type = &input->types[input->type_count++];

	*type = (struct sample_type){measure->name, measure->name, measure->title,
				     .unit = measure->unit};
	for (uint32_t id = 0; id < input->profile->samples.count; id++)
		sample_type_add(type, id, (double)profile_measure(input->profile, id, measure));
}

void diff_input_init(struct diff_input *input, struct profile *profile)
{
	*input = (struct diff_input){
		.profile = profile,
		.types = memory_zeroed((size_t)2 * PROFILE_TYPE_COUNT, sizeof *input->types),
	};
	input->main_type = input->types;
	struct measure_list measures = measures_of(profile_types(profile));
	for (size_t i = 0; i < measures.count; i++)
		add_measure(input, measures.items[i]);
}

void diff_input_scale(struct diff_input *input, double factor)
{
	for (struct sample_type *type = input->types; type < input->types + input->type_count;
	     type++) {
		for (size_t sample = 0; sample < type->value_capacity; sample++)
			type->values[sample] *= factor;
		type->total *= factor;
		type->magnitude *= factor;
	}
}

void diff_input_fini(struct diff_input *input)
{
	for (size_t i = 0; i < input->type_count; i++)
		free(input->types[i].values);
	free(input->types);
	profile_free(input->profile);
	*input = (struct diff_input){0};
}
