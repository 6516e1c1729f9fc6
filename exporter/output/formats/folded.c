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
	struct function_ids stack = {0};
	struct function_names names;

	function_names_init(&names, profile);
	char **frame_names = memory_zeroed(names.count, sizeof *frame_names);
	for (uint32_t id = 0; id < names.count; id++)
		frame_names[id] = frame_name(names.functions[id].text);
	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, measure);

		if (!weight)
			continue;
		function_names_of_sample(&names, 0, id, &stack);
		text.size = 0;
		for (size_t i = stack.count; i-- > 0;) {
			buffer_append(&text, ";", text.size > 0);
			buffer_append(&text, frame_names[stack.items[i]],
				      strlen(frame_names[stack.items[i]]));
		}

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
	free(stack.items);
	function_names_fini(&names);
}
