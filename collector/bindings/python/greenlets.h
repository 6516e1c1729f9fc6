/*
 * Finds where a native stack enters the greenlet extension, beyond which it can't be trusted.
 *
 * All greenlets of a thread share its one stack. Beyond the frame that started a greenlet lies
 * whatever another one left there. During a switch, neither the stack nor Python's chain of frames
 * belongs to a single greenlet.
 */
#ifndef COLLECTOR_BINDINGS_PYTHON_GREENLETS_H
#define COLLECTOR_BINDINGS_PYTHON_GREENLETS_H

#include "collector/bindings/python/binding.h"

/* The root of a stack that ends in greenlet's own code. */
#define GREENLET_MARKER "[greenlet]"

/* Safe in a handler. Whether the frame is in the greenlet extension's own code. */
bool greenlets_is_greenlet_frame(uint64_t frame);
/* Safe in a handler. Returns the index of the first such native frame from `first` on. Returns
 * `native_count` if the stack ends before one, or reaches code outside any module, past which
 * frames are guesses. */
uint32_t greenlets_find_frame(const struct interpreter_sample *sample, uint32_t first);

#endif
