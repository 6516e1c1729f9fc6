/* Rounds sizes and addresses. Safe anywhere. */
#ifndef SHM_BASE_ROUNDING_H
#define SHM_BASE_ROUNDING_H

#include <stdint.h>

/* `unit` is a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

#endif
