/* The sink that adds another tool's samples to one side of a comparison, with stack rules applied.
 */
#ifndef EXPORTER_SINK_IMPORT_SINK_H
#define EXPORTER_SINK_IMPORT_SINK_H

#include "exporter/model/diff_input.h"
#include "exporter/model/event.h"
#include "exporter/symbolize/rules/stack_rewriter.h"

struct import_sink {
	struct sink sink;
	struct diff_input *input;
	const struct rules *rules;
	struct stack_rewriter *rewriter;
};

/* Both are borrowed, and `rules` may be NULL. The sink must then stay in place. */
void import_sink_init(struct import_sink *import, struct diff_input *input,
		      const struct rules *rules);
void import_sink_fini(struct import_sink *import);

#endif
