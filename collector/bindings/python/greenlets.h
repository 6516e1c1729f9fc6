/*
 * Greenlets take turns on the thread's one stack. Beyond the frame that started a greenlet lies
 * whatever another left there, and during a switch neither the stack nor Python's chain of frames
 * belongs to one greenlet. So a stack is good only as far as the first frame of greenlet's own.
 */
#ifndef COLLECTOR_BINDINGS_PYTHON_GREENLETS_H
#define COLLECTOR_BINDINGS_PYTHON_GREENLETS_H

#include "collector/bindings/python/binding.h"

/* The root of a stack that ends in greenlet's own code. */
#define GREENLET_MARKER "[greenlet]"

/* Safe in a handler. */
bool greenlets_is_greenlet_frame(uint64_t frame);
/* Safe in a handler. The first such native frame from `first` on, or `native_count` if the stack
 * ends, or can only be guessed, before it. */
uint32_t greenlets_find_frame(const struct interpreter_sample *sample, uint32_t first);

#endif
