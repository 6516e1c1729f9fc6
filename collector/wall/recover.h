/*
 * Recovers the registers that unwinding a blocked thread needs, and that /proc does not give.
 *
 * /proc gives only the stack pointer and the program counter. Unwinding may also need the frame
 * pointer, unless an inner frame has saved it, and on aarch64 the link register.
 */
#ifndef COLLECTOR_WALL_RECOVER_H
#define COLLECTOR_WALL_RECOVER_H

#include "collector/unwind/unwind.h"

/* Adds those registers to `leaf`, if they are needed and the stack allows only one answer.
 * Otherwise unwinding will end there, as incomplete. `stack_top` and `start_routine` are the
 * thread's, or 0. Reads memory only by copy. Not thread-safe. */
void recover_registers(struct registers *leaf, uintptr_t stack_top, uintptr_t start_routine);

#endif
