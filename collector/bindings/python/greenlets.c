#include "collector/bindings/python/greenlets.h"

#define EXTENSION_PREFIX "_greenlet."

enum module_kind {
	MODULE_NOT_SEEN,
	MODULE_GREENLET,
	MODULE_OTHER,
};

/* A module keeps its number for as long as the process runs. */
static _Atomic uint8_t module_kinds[SEGMENT_MAX_MODULES];

static enum module_kind kind_of(uint32_t module)
{
	const char *path = collector->module_path(module);
	const char *slash = path ? strrchr(path, '/') : NULL;

	if (!path)
		return MODULE_NOT_SEEN;
	return slash && strncmp(slash + 1, EXTENSION_PREFIX, strlen(EXTENSION_PREFIX)) == 0
		       ? MODULE_GREENLET
		       : MODULE_OTHER;
}

bool greenlets_is_greenlet_frame(uint64_t frame)
{
	uint32_t module = frame_module(frame);

	if (module >= SEGMENT_MAX_MODULES)
		return false;

	/* Relaxed: threads that race here compute the same value. */
	uint8_t kind = atomic_load_explicit(&module_kinds[module], memory_order_relaxed);
	if (kind == MODULE_NOT_SEEN) {
		kind = kind_of(module);
		atomic_store_explicit(&module_kinds[module], kind, memory_order_relaxed);
	}
	return kind == MODULE_GREENLET;
}

uint32_t greenlets_find_frame(const struct interpreter_sample *sample, uint32_t first)
{
	for (uint32_t i = first; i < sample->native_count; i++) {
		if (frame_module(sample->native_frames[i]) == 0)
			break;
		if (greenlets_is_greenlet_frame(sample->native_frames[i]))
			return i;
	}
	return sample->native_count;
}
