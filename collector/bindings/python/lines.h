/* Finds the source line of a Python frame's current instruction. Safe in a handler. */
#ifndef COLLECTOR_BINDINGS_PYTHON_LINES_H
#define COLLECTOR_BINDINGS_PYTHON_LINES_H

#include "collector/bindings/python/frames.h"

/* Returned for a frame that Python's own tracebacks leave out too: it is being set up, or is a
 * shim. */
#define LINE_HIDDEN ((1U << FRAME_LINE_BITS) - 1)

/* The values of ringprof.LineNo. */
enum line_choice {
	LINE_CURRENT,
	LINE_FIRST,
	LINE_NONE,
};

void lines_set_choice(enum line_choice choice);

/* `id` is what names_look_up() has just returned for the frame's code. Returns 0 when there is no
 * line. */
uint32_t lines_find(struct peek *peek, const struct python_frame *frame, uint32_t id);
void lines_prefetch(const struct python_frame *frame);

#endif
