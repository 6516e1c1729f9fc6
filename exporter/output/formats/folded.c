#include "exporter/output/formats/folded.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/function_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct row {
	const char *stack;
	uint64_t weight;
};

static char *frame_name(const char *function_name)
{
	char *name = text_printable(function_name);

	for (char *at = name; (at = strchr(at, ';'));)
		*at = ':';
	return name;
}

static void join_stack(const struct profile *profile, uint32_t id,
		       const struct function_names *names, char *const *frame_names,
		       struct buffer *text)
{
	size_t depth;
	const uint32_t *stack = profile_stack(profile, id, &depth);

	text->size = 0;
	while (depth-- > 0) {
		const struct profile_location *location = profile_location(profile, stack[depth]);

		for (uint32_t i = location->line_count; i-- > 0;) {
			const char *name =
				frame_names[function_names_id(names, 0, stack[depth], i)];

			if (text->size)
				buffer_append(text, ";", 1);
			buffer_append(text, name, strlen(name));
		}
	}
}

static int compare_rows(const void *left, const void *right)
{
	return strcmp(((const struct row *)left)->stack, ((const struct row *)right)->stack);
}

static void append_rows(struct row *rows, size_t count, struct buffer *out)
{
	qsort(rows, count, sizeof *rows, compare_rows);
	for (size_t i = 0; i < count; i++) {
		char weight[32];
		int length = snprintf(weight, sizeof weight, " %" PRIu64 "\n", rows[i].weight);

		buffer_append(out, rows[i].stack, strlen(rows[i].stack));
		buffer_append(out, weight, (size_t)length);
	}
}

void folded_encode(const struct profile *profile, const struct measure *measure, struct buffer *out)
{
	struct row *rows = memory_zeroed(profile->stacks.count, sizeof *rows);
	struct interner texts = {0};
	struct buffer text = {0};
	struct function_names names;

	function_names_init(&names, profile);
	char **frame_names = memory_zeroed(names.count, sizeof *frame_names);
	for (uint32_t id = 0; id < names.count; id++)
		frame_names[id] = frame_name(names.functions[id].text);
	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, measure);

		if (!weight)
			continue;
		join_stack(profile, profile_sample(profile, id)->stack, &names, frame_names, &text);

		uint32_t row = interner_add(&texts, text.bytes, text.size);
		rows[row].stack = interner_key(&texts, row, NULL);
		rows[row].weight = profile_sum(rows[row].weight, weight);
	}
	append_rows(rows, texts.count, out);

	buffer_fini(&text);
	interner_fini(&texts);
	free(rows);
	for (uint32_t id = 0; id < names.count; id++)
		free(frame_names[id]);
	free(frame_names);
	function_names_fini(&names);
}
