#ifndef TESTS_WORKLOADS_SYMBOLS_MARK_H
#define TESTS_WORKLOADS_SYMBOLS_MARK_H

#ifdef __cplusplus
extern "C" {
#endif

/* Prints the label, and an address inside the call to it, as in the ELF file. */
void mark(const char *label);

/* Work for callers to do after a call, so that it doesn't become a jump. */
extern volatile int progress;

#ifdef __cplusplus
}
#endif

#endif
