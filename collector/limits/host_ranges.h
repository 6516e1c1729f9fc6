/* Separates the host's part of the address space from ours. Ordinary thread. */
#ifndef COLLECTOR_LIMITS_HOST_RANGES_H
#define COLLECTOR_LIMITS_HOST_RANGES_H

#include <stddef.h>
#include <stdint.h>

typedef void range_visitor(void *context, uintptr_t start, size_t size);

/* What we have mapped, and libringprof.so itself. */
void host_ranges_list_ours(range_visitor *visit, void *context);
/* All other mappings, or none when /proc is out of reach. */
void host_ranges_list(range_visitor *visit, void *context);

#endif
