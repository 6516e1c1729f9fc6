#include "collector/memory/allocator.h"
#include "collector/memory/glibc_heap.h"
#include "collector/memory/jemalloc.h"

#include <dlfcn.h>

static enum allocator_kind found_kind;
static void (*mimalloc_info)(size_t *elapsed, size_t *user, size_t *system, size_t *rss,
			     size_t *peak_rss, size_t *committed, size_t *peak_committed,
			     size_t *faults);

/* Finds a symbol, but only in the library that really provides malloc: another allocator may be
 * loaded and unused. We identify that library by malloc_usable_size, because a profiler's hooks may
 * interpose malloc itself. */
static void *find_in_allocator(const char *name)
{
	void *serving = dlsym(RTLD_DEFAULT, "malloc_usable_size");
	void *symbol = dlsym(RTLD_DEFAULT, name);
	Dl_info allocator, owner;

	return serving && symbol && dladdr(serving, &allocator) && dladdr(symbol, &owner) &&
			       allocator.dli_fbase == owner.dli_fbase
		       ? symbol
		       : NULL;
}

void allocator_find(void)
{
	if (found_kind)
		return;
	jemalloc_adopt((ringprof_mallctl *)find_in_allocator("mallctl"));
	mimalloc_info = (__typeof__(mimalloc_info))find_in_allocator("mi_process_info");
	if (mimalloc_info)
		found_kind = ALLOCATOR_KIND_MIMALLOC;
	else if (find_in_allocator("gnu_get_libc_version") && glibc_heap_prepare())
		found_kind = ALLOCATOR_KIND_GLIBC;
	else
		found_kind = ALLOCATOR_KIND_OTHER;
	dlerror(); /* clear the error, or the host would find it */
}

enum allocator_kind allocator_kind(void)
{
	return jemalloc_control() ? ALLOCATOR_KIND_JEMALLOC : found_kind;
}

/* mimalloc's release builds don't count live bytes, and its "resident" figure only repeats the
 * committed one. */
static void read_mimalloc_figures(struct memory_figures *figures)
{
	size_t committed = 0;
	size_t peak = 0;

	mimalloc_info(NULL, NULL, NULL, NULL, NULL, &committed, &peak, NULL);
	/* In some versions the counter underflows. */
	if (committed && committed <= peak) {
		figures_set(figures, ALLOCATOR_COMMITTED, committed);
		figures_set(figures, ALLOCATOR_PEAK_COMMITTED, peak);
	}
}

void allocator_read_figures(struct memory_figures *figures)
{
	figures->kind = allocator_kind();
	if (figures->kind == ALLOCATOR_KIND_JEMALLOC)
		jemalloc_read_figures(figures);
	else if (figures->kind == ALLOCATOR_KIND_MIMALLOC)
		read_mimalloc_figures(figures);
	else if (figures->kind == ALLOCATOR_KIND_GLIBC)
		glibc_heap_read_figures(figures);
}
