/* Large blocks go on to malloc, which may be watched too. That call is muted, so they count once.
 */
#include "collector/bindings/python/allocators.h"

#if PYTHON_MINOR >= 13
#include <internal/pycore_pystate.h>
#endif

struct domain {
	PyMemAllocatorDomain which;
	PyMemAllocatorEx inner;
	PyMemAllocatorEx outer;
	bool is_wrapped; /* for good: tracemalloc may have wrapped us in turn */
	bool is_reported;
};

static void *reporting_malloc(const struct domain *domain, size_t size)
{
	if (!domain->is_reported)
		return domain->inner.malloc(domain->inner.ctx, size);
	ringprof_heap_mute();
	void *block = domain->inner.malloc(domain->inner.ctx, size);
	ringprof_heap_unmute();
	ringprof_heap_alloc(block, size);
	return block;
}

static void *reporting_calloc(const struct domain *domain, size_t count, size_t size)
{
	if (!domain->is_reported)
		return domain->inner.calloc(domain->inner.ctx, count, size);
	ringprof_heap_mute();
	void *block = domain->inner.calloc(domain->inner.ctx, count, size);
	ringprof_heap_unmute();
	ringprof_heap_alloc(block, count * size);
	return block;
}

static void *reporting_realloc(const struct domain *domain, void *block, size_t size)
{
	if (!domain->is_reported)
		return domain->inner.realloc(domain->inner.ctx, block, size);
	uint64_t ticket = ringprof_heap_realloc_begin(block);
	ringprof_heap_mute();
	void *result = domain->inner.realloc(domain->inner.ctx, block, size);
	ringprof_heap_unmute();
	ringprof_heap_realloc_end(ticket, result, size);
	return result;
}

static void reporting_free(const struct domain *domain, void *block)
{
	ringprof_heap_free(block);
	domain->inner.free(domain->inner.ctx, block);
}

/* Each domain has functions of its own, so that it can keep the inner allocator's context. A
 * subinterpreter with its own GIL may allocate while the two are being exchanged, and any mix of
 * their fields must then work. */
#define DEFINE_DOMAIN(name, python_domain)                                                         \
	static struct domain name##_domain;                                                        \
	static void *reporting_##name##_malloc(void *Py_UNUSED(context), size_t size)              \
	{                                                                                          \
		return reporting_malloc(&name##_domain, size);                                     \
	}                                                                                          \
	static void *reporting_##name##_calloc(void *Py_UNUSED(context), size_t count,             \
					       size_t size)                                        \
	{                                                                                          \
		return reporting_calloc(&name##_domain, count, size);                              \
	}                                                                                          \
	static void *reporting_##name##_realloc(void *Py_UNUSED(context), void *block,             \
						size_t size)                                       \
	{                                                                                          \
		return reporting_realloc(&name##_domain, block, size);                             \
	}                                                                                          \
	static void reporting_##name##_free(void *Py_UNUSED(context), void *block)                 \
	{                                                                                          \
		reporting_free(&name##_domain, block);                                             \
	}                                                                                          \
	static struct domain name##_domain = {                                                     \
		.which = (python_domain),                                                          \
		.outer = {NULL, reporting_##name##_malloc, reporting_##name##_calloc,              \
			  reporting_##name##_realloc, reporting_##name##_free},                    \
	}

DEFINE_DOMAIN(object, PYMEM_DOMAIN_OBJ);
DEFINE_DOMAIN(buffer, PYMEM_DOMAIN_MEM);

static PyCFunction python_print_statistics;

/* Python prints pymalloc's statistics only while the object domain is not wrapped. Printing them
 * allocates and frees no object, so the profile misses nothing meanwhile. */
static PyObject *print_statistics_unwrapped(PyObject *module, PyObject *arguments)
{
	PyMemAllocatorEx current;

	PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &current);
	if (current.malloc != object_domain.outer.malloc)
		return python_print_statistics(module, arguments);
	PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &object_domain.inner);
	PyObject *result = python_print_statistics(module, arguments);
	PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &current);
	return result;
}

/* sys._debugmallocstats stays the same object, so references taken earlier are served too. */
static void interpose_statistics(void)
{
	static PyMethodDef definition;
	PyObject *function = PySys_GetObject("_debugmallocstats");

	if (!function || !PyCFunction_CheckExact(function) ||
	    PyCFunction_GET_FLAGS(function) != METH_NOARGS)
		return;
	definition = *((PyCFunctionObject *)function)->m_ml;
	python_print_statistics = definition.ml_meth;
	definition.ml_meth = print_statistics_unwrapped;
	((PyCFunctionObject *)function)->m_ml = &definition;
}

static void report_domain(struct domain *domain, bool wanted)
{
	domain->is_reported = wanted;
	if (!wanted || domain->is_wrapped)
		return;
	domain->is_wrapped = true;
	PyMem_GetAllocator(domain->which, &domain->inner);
	domain->outer.ctx = domain->inner.ctx;
	PyMem_SetAllocator(domain->which, &domain->outer);
	if (domain == &object_domain)
		interpose_statistics();
}

void allocators_report(bool objects, bool buffers)
{
	/* With PYTHONMALLOCSTATS, Python prints the statistics at moments that we can't interpose.
	 * The host's output comes first, so its small objects are then left out. */
	report_domain(&object_domain, objects && !_Py_GetConfig()->malloc_stats);
	report_domain(&buffer_domain, buffers);
}
