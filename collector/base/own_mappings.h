/* Reads this process's code mappings from /proc. Safe anywhere: it uses raw system calls and little
 * stack. */
#ifndef COLLECTOR_BASE_OWN_MAPPINGS_H
#define COLLECTOR_BASE_OWN_MAPPINGS_H

#include <stdint.h>

/* Calls back for each executable mapping of a file. */
void own_mappings_list(void (*visit)(void *context, uint64_t start, uint64_t inode), void *context);
/* The size of the libraries' code: far cheaper to learn than the mappings. 0 when unknown. */
uint64_t own_mappings_library_kib(void);

#endif
