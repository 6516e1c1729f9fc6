/* Cuts the allocator's frames off heap stacks, so that they end in the code that asked for memory.
 * Rust compiles its allocator into the program, so the collector can't do that by module; we go by
 * name. */
#ifndef EXPORTER_SYMBOLIZE_ALLOCATOR_FRAMES_H
#define EXPORTER_SYMBOLIZE_ALLOCATOR_FRAMES_H

#include "exporter/model/profile.h"

/* Removes the outermost such frame and all that it called, if anything is left then. `locations`
 * is leaf first. Returns the new count. */
size_t allocator_frames_cut(struct profile *profile, uint32_t *locations, size_t count);

#endif
