/* Python passes large blocks on to malloc, which may be hooked too. We mute sampling during the
 * inner call, so that they count only once. */
#include "collector/bindings/python/allocators.h"

#if PYTHON_MINOR >= 13
#include <internal/pycore_pystate.h>
#endif

struct domain {
	PyMemAllocatorDomain which;
	PyMemAllocatorEx inner;
	PyMemAllocatorEx outer;
	bool is_wrapped; /* never undone: tracemalloc may have wrapped our wrapper */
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

/* Each domain has wrapper functions of its own, so that they need no context and `ctx` can stay the
 * inner allocator's. A subinterpreter with its own GIL may allocate while we swap the allocators,
 * so any mix of the old and new fields must work. */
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

/* One of Python's built-in functions that we interpose. It runs `definition.ml_meth` in place of
 * `original`. */
struct interposed {
	PyMethodDef definition;
	PyCFunction original;
};

static struct interposed print_statistics;
static struct interposed get_allocator_name;
static struct interposed execute_extension;

/* Patches the function object in place, so that references taken earlier are interposed too. */
static void interpose(struct interposed *interposed, PyObject *module, const char *name, int flags,
		      PyCFunction replacement)
{
	PyObject *function = module && PyModule_Check(module)
				     ? PyDict_GetItemString(PyModule_GetDict(module), name)
				     : NULL;

	if (!function || !PyCFunction_CheckExact(function))
		return;
	PyMethodDef **definition = &((PyCFunctionObject *)function)->m_ml;
	if ((*definition)->ml_flags != flags || *definition == &interposed->definition)
		return;
	interposed->original = (*definition)->ml_meth;
	interposed->definition = **definition;
	interposed->definition.ml_meth = replacement;
	*definition = &interposed->definition;
}

/* Removes our wrapper. Does nothing, and returns false, if another wrapper is on top of ours. */
static bool unwrap(struct domain *domain)
{
	PyMemAllocatorEx current;

	PyMem_GetAllocator(domain->which, &current);
	if (current.malloc != domain->outer.malloc)
		return false;
	PyMem_SetAllocator(domain->which, &domain->inner);
	return true;
}

/* Python recognizes its own allocators by their functions' addresses, so we remove the wrappers
 * during the two calls that check. Neither call frees an object or releases the GIL. */
static PyObject *call_unwrapped(const struct interposed *interposed, PyObject *module)
{
	bool had_objects = unwrap(&object_domain);
	bool had_buffers = unwrap(&buffer_domain);
	PyObject *result = interposed->original(module, NULL);

	if (had_objects)
		PyMem_SetAllocator(object_domain.which, &object_domain.outer);
	if (had_buffers)
		PyMem_SetAllocator(buffer_domain.which, &buffer_domain.outer);
	return result;
}

static PyObject *print_statistics_unwrapped(PyObject *module, PyObject *Py_UNUSED(none))
{
	return call_unwrapped(&print_statistics, module);
}

static PyObject *get_allocator_name_unwrapped(PyObject *module, PyObject *Py_UNUSED(none))
{
	return call_unwrapped(&get_allocator_name, module);
}

static void interpose_allocator_name(PyObject *module)
{
	interpose(&get_allocator_name, module, "pymem_getallocatorsname", METH_NOARGS,
		  get_allocator_name_unwrapped);
}

#define ALLOCATOR_NAME_MODULE (PYTHON_MINOR >= 13 ? "_testinternalcapi" : "_testcapi")

/* Every extension passes through here as it is imported, with its functions already in place. */
static PyObject *on_extension_import(PyObject *importer, PyObject *module)
{
	const PyModuleDef *definition = PyModule_Check(module) ? PyModule_GetDef(module) : NULL;

	if (definition && definition->m_name &&
	    strcmp(definition->m_name, ALLOCATOR_NAME_MODULE) == 0)
		interpose_allocator_name(module);
	return execute_extension.original(importer, module);
}

static void interpose_allocator_queries(void)
{
	PyObject *modules = PyImport_GetModuleDict();

	interpose(&print_statistics, PyDict_GetItemString(modules, "sys"), "_debugmallocstats",
		  METH_NOARGS, print_statistics_unwrapped);
	interpose(&execute_extension, PyDict_GetItemString(modules, "_imp"), "exec_dynamic", METH_O,
		  on_extension_import);
	interpose_allocator_name(PyDict_GetItemString(modules, ALLOCATOR_NAME_MODULE));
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
	interpose_allocator_queries();
}

void allocators_report(bool objects, bool buffers)
{
	/* With PYTHONMALLOCSTATS, Python prints its statistics from code that we can't interpose,
	 * and would skip them if it found our wrapper. The host's output matters more, so we don't
	 * profile its small objects then. */
	report_domain(&object_domain, objects && !_Py_GetConfig()->malloc_stats);
	report_domain(&buffer_domain, buffers);
}
