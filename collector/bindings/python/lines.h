/* From an instruction to its line. Safe in a handler. */
#ifndef COLLECTOR_BINDINGS_PYTHON_LINES_H
#define COLLECTOR_BINDINGS_PYTHON_LINES_H

#include "collector/bindings/python/frames.h"

/* The frame is not in Python's own tracebacks either: it is being set up, or is a shim. */
#define LINE_HIDDEN ((1U << FRAME_LINE_BITS) - 1)

/* The values of ringprof.LineNo. */
enum line_choice {
	LINE_CURRENT,
	LINE_FIRST,
	LINE_NONE,
};

void lines_set_choice(enum line_choice choice);

/* For a frame whose code names_look_up() has just given `id`. 0 when there is no line. */
uint32_t lines_find(struct peek *peek, const struct python_frame *frame, uint32_t id);
void lines_prefetch(const struct python_frame *frame);

#endif
