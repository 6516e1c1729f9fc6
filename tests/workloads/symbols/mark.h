#ifndef TESTS_WORKLOADS_SYMBOLS_MARK_H
#define TESTS_WORKLOADS_SYMBOLS_MARK_H

#ifdef __cplusplus
extern "C" {
#endif

/* Prints the label, and the ELF address of a byte inside the instruction that called this. */
void mark(const char *label);

/* Callers change this after a call, to keep it from becoming a tail call. */
extern volatile int progress;

#ifdef __cplusplus
}
#endif

#endif
