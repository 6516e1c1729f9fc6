/* Large blocks go on to malloc, which may be watched too. That call is muted, so they count once.
 */
#include "collector/bindings/python/allocators.h"

struct domain {
	PyMemAllocatorEx inner;
	bool is_wrapped; /* for good: tracemalloc may have wrapped us in turn */
	bool is_reported;
};

static struct domain object_domain;
static struct domain buffer_domain;

static void *reporting_malloc(void *context, size_t size)
{
	const struct domain *domain = context;

	if (!domain->is_reported)
		return domain->inner.malloc(domain->inner.ctx, size);
	ringprof_heap_mute();
	void *block = domain->inner.malloc(domain->inner.ctx, size);
	ringprof_heap_unmute();
	ringprof_heap_alloc(block, size);
	return block;
}

static void *reporting_calloc(void *context, size_t count, size_t size)
{
	const struct domain *domain = context;

	if (!domain->is_reported)
		return domain->inner.calloc(domain->inner.ctx, count, size);
	ringprof_heap_mute();
	void *block = domain->inner.calloc(domain->inner.ctx, count, size);
	ringprof_heap_unmute();
	ringprof_heap_alloc(block, count * size);
	return block;
}

static void *reporting_realloc(void *context, void *block, size_t size)
{
	const struct domain *domain = context;

	if (!domain->is_reported)
		return domain->inner.realloc(domain->inner.ctx, block, size);
	uint64_t ticket = ringprof_heap_realloc_begin(block);
	ringprof_heap_mute();
	void *result = domain->inner.realloc(domain->inner.ctx, block, size);
	ringprof_heap_unmute();
	ringprof_heap_realloc_end(ticket, result, size);
	return result;
}

static void reporting_free(void *context, void *block)
{
	const struct domain *domain = context;

	ringprof_heap_free(block);
	domain->inner.free(domain->inner.ctx, block);
}

static void report_domain(struct domain *domain, PyMemAllocatorDomain which, bool wanted)
{
	PyMemAllocatorEx outer = {domain, reporting_malloc, reporting_calloc, reporting_realloc,
				  reporting_free};

	domain->is_reported = wanted;
	if (!wanted || domain->is_wrapped)
		return;
	domain->is_wrapped = true;
	PyMem_GetAllocator(which, &domain->inner);
	PyMem_SetAllocator(which, &outer);
}

void allocators_report(bool objects, bool buffers)
{
	report_domain(&object_domain, PYMEM_DOMAIN_OBJ, objects);
	report_domain(&buffer_domain, PYMEM_DOMAIN_MEM, buffers);
}
