#include "exporter/sink/import_sink.h"

#include "exporter/base/memory.h"

#include <stdlib.h>

static uint32_t add_stack(const struct import_sink *import, const struct event *event)
{
	size_t depth = event->imported.depth;
	AUTO_FREE uint32_t *locations =
		memory_copy(event->imported.locations, depth * sizeof *locations);

	if (import->rewriter)
		depth = stack_rewriter_apply(import->rewriter, locations, depth);
	return profile_add_stack(import->input->profile, locations, depth);
}

static uint32_t add_labels(const struct import_sink *import, const struct event *event)
{
	struct buffer ruled = {0};

	if (!import->rules)
		return profile_add_tags(import->input->profile, event->tags, event->tag_bytes);
	rules_rewrite_tags(import->rules, event->tags, event->tag_bytes, &ruled);

	uint32_t id = profile_add_tags(import->input->profile, ruled.bytes, ruled.size);
	free(ruled.bytes);
	return id;
}

static void take(void *context, const struct event *event)
{
	const struct import_sink *import = context;
	struct diff_input *input = import->input;
	uint32_t stack = add_stack(import, event);
	uint32_t labels = add_labels(import, event);
	/* The profile only numbers the samples. Their values go to the input's types. */
	uint32_t id = profile_add_sample(input->profile, PROFILE_CPU, stack, labels,
					 (struct profile_values){0});

	for (size_t i = 0; i < input->type_count; i++)
		sample_type_add(&input->types[i], id, event->imported.values[i]);
}

void import_sink_init(struct import_sink *import, struct diff_input *input,
		      const struct rules *rules)
{
	*import = (struct import_sink){{take, import, .kinds = EVENT_BIT(EVENT_IMPORTED_SAMPLE)},
				       input,
				       rules,
				       stack_rewriter_new(rules, input->profile)};
}

void import_sink_fini(struct import_sink *import)
{
	stack_rewriter_free(import->rewriter);
}
