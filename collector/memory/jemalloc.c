#include "collector/memory/jemalloc.h"
#include "collector/base/last_error.h"

#include <errno.h>
#include <stdatomic.h>

static ringprof_mallctl *_Atomic control;

int ringprof_jemalloc_register(ringprof_mallctl *mallctl)
{
	if (!mallctl)
		return last_error_set_fixed(-EINVAL, "mallctl must not be NULL");
	atomic_store(&control, mallctl);
	return 0;
}

void jemalloc_adopt(ringprof_mallctl *found)
{
	atomic_compare_exchange_strong(&control, &(ringprof_mallctl *){NULL}, found);
}

ringprof_mallctl *jemalloc_control(void)
{
	return atomic_load(&control);
}

static bool get(const char *name, void *value, size_t size)
{
	return jemalloc_control()(name, value, &size, NULL, 0) == 0;
}

static bool set(const char *name, void *value, size_t size)
{
	return jemalloc_control()(name, NULL, NULL, value, size) == 0;
}

static bool is_on(const char *name)
{
	bool value = false;

	return get(name, &value, sizeof value) && value;
}

void jemalloc_read_figures(struct memory_figures *figures)
{
	static const char *const names[] = {
		[ALLOCATOR_ALLOCATED] = "stats.allocated", [ALLOCATOR_ACTIVE] = "stats.active",
		[ALLOCATOR_RESIDENT] = "stats.resident",   [ALLOCATOR_MAPPED] = "stats.mapped",
		[ALLOCATOR_RETAINED] = "stats.retained",   [ALLOCATOR_METADATA] = "stats.metadata",
	};
	unsigned arenas;
	size_t bytes;

	/* jemalloc caches its statistics. Writing "epoch" refreshes them. */
	if (!set("epoch", &(uint64_t){1}, sizeof(uint64_t)))
		return;
	for (unsigned figure = 0; figure < sizeof names / sizeof *names; figure++)
		if (get(names[figure], &bytes, sizeof bytes))
			figures_set(figures, figure, bytes);
	if (get("arenas.narenas", &arenas, sizeof arenas))
		figures_set(figures, ALLOCATOR_STRUCTURES, arenas);
}

enum jemalloc_state jemalloc_check(void)
{
	if (!jemalloc_control())
		return JEMALLOC_ABSENT;
	if (!is_on("config.prof"))
		return JEMALLOC_BUILT_WITHOUT;
	return is_on("opt.prof") ? JEMALLOC_PROFILING : JEMALLOC_NOT_ACTIVATED;
}

bool jemalloc_accumulates(void)
{
	return is_on("opt.prof_accum");
}

uint64_t jemalloc_interval_bytes(void)
{
	size_t exponent = 0;

	get("prof.lg_sample", &exponent, sizeof exponent);
	return UINT64_C(1) << exponent % 64;
}

void jemalloc_reset(uint64_t interval_bytes)
{
	set("prof.reset", &(size_t){jemalloc_exponent_for(interval_bytes)}, sizeof(size_t));
}

bool jemalloc_set_active(bool is_active)
{
	bool was_active = is_on("prof.active");

	set("prof.active", &is_active, sizeof is_active);
	return was_active;
}

bool jemalloc_dump(const char *path)
{
	return set("prof.dump", (void *)&path, sizeof path);
}
