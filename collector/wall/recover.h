/*
 * Of a blocked thread, /proc gives the stack pointer and the program counter alone. Unwinding may
 * also need the frame pointer, unless an inner frame has saved it, and on aarch64 the link
 * register.
 */
#ifndef COLLECTOR_WALL_RECOVER_H
#define COLLECTOR_WALL_RECOVER_H

#include "collector/unwind/unwind.h"

/* One caller at a time. Adds those registers to `leaf` if they are needed and the stack leaves no
 * doubt of them; otherwise unwinding ends there, as incomplete. `stack_top` and `start_routine` are
 * the thread's, or 0. Reads only by copy. */
void recover_registers(struct registers *leaf, uintptr_t stack_top, uintptr_t start_routine);

#endif
