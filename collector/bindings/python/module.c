/* The extension module ringprof._native, through which the package calls the collector.
 * ringprof/_native.pyi describes its functions. */
#include "collector/bindings/python/allocators.h"
#include "collector/bindings/python/context.h"
#include "collector/bindings/python/lines.h"
#include "collector/bindings/python/native_walk.h"
#include "collector/bindings/python/sampler.h"
#include "collector/bindings/python/tags.h"
#include "collector/bindings/python/threads.h"

static PyObject *none_or_error(int result)
{
	if (result == 0)
		Py_RETURN_NONE;

	PyObject *reason =
		Py_BuildValue("iN", -result, PyUnicode_DecodeFSDefault(ringprof_last_error()));
	if (reason)
		PyErr_SetObject(PyExc_OSError, reason);
	Py_XDECREF(reason);
	return NULL;
}

static PyObject *call_without_gil(int (*call)(void))
{
	PyThreadState *state = PyEval_SaveThread();
	int result = call();

	PyEval_RestoreThread(state);
	return none_or_error(result);
}

/* Keeps the GIL, so that Python's threads can't change the environment while the collector reads
 * it. */
static PyObject *native_start(PyObject *Py_UNUSED(module), PyObject *args)
{
	Py_ssize_t count = PyTuple_GET_SIZE(args);
	char **settings = PyMem_Calloc((size_t)count + 1, sizeof *settings);
	struct ringprof_options options = {.size = sizeof options,
					   .settings = (const char *const *)settings};
	Py_ssize_t taken = 0;

	if (!settings)
		return PyErr_NoMemory();
	while (taken < count &&
	       PyBytes_AsStringAndSize(PyTuple_GET_ITEM(args, taken), &settings[taken], NULL) == 0)
		taken++;

	PyObject *result = taken == count ? none_or_error(ringprof_start(&options)) : NULL;
	PyMem_Free(settings);
	return result;
}

static PyObject *native_stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	return call_without_gil(ringprof_stop);
}

static PyObject *native_flush(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	return call_without_gil(ringprof_flush);
}

static PyObject *native_session(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	const char *folder = collector ? collector->ring_folder() : NULL;

	return folder ? PyUnicode_DecodeFSDefault(folder) : Py_NewRef(Py_None);
}

static PyObject *native_set_process_tag(PyObject *Py_UNUSED(module), PyObject *args)
{
	const char *key;
	const char *value;

	return PyArg_ParseTuple(args, "yy", &key, &value)
		       ? none_or_error(ringprof_process_tag_set(key, value))
		       : NULL;
}

static bool records_heap(void)
{
	return collector && collector->profiles() & SEGMENT_PROFILE_HEAP;
}

static PyObject *native_set_sampling_options(PyObject *Py_UNUSED(module), PyObject *args)
{
	int line_choice;
	int gil_only;
	unsigned heap_depth;
	int buffers;

	if (!PyArg_ParseTuple(args, "ipIp", &line_choice, &gil_only, &heap_depth, &buffers))
		return NULL;
	lines_set_choice((enum line_choice)line_choice);
	sampler_set_options(gil_only, heap_depth);
	native_walk_prepare();
	allocators_report(records_heap(), records_heap() && buffers);
	Py_RETURN_NONE;
}

static PyObject *native_register_thread(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	if (collector)
		collector->register_thread();
	Py_RETURN_NONE;
}

static PyObject *native_wants_thread_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	return PyBool_FromLong(collector && collector->wants_thread_names());
}

static PyObject *native_name_thread(PyObject *Py_UNUSED(module), PyObject *args)
{
	unsigned long ident;
	unsigned tid;
	const char *name;

	if (!PyArg_ParseTuple(args, "kIy", &ident, &tid, &name))
		return NULL;
	if (!collector || (ident && !threads_is_real(ident)))
		Py_RETURN_FALSE;
	/* After a fork, older versions of Python keep the id that the thread had before. */
	if (ident == PyThread_get_thread_ident())
		tid = (unsigned)PyThread_get_thread_native_id();
	collector->name_thread(tid, name);
	Py_RETURN_TRUE;
}

static PyObject *native_note_earlier_threads(PyObject *Py_UNUSED(module), PyObject *args)
{
	threads_note_earlier(NULL);
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args); i++) {
		struct earlier_thread thread;

		if (!PyArg_ParseTuple(PyTuple_GET_ITEM(args, i), "Ik", &thread.tid,
				      &thread.pthread))
			return NULL;
		threads_note_earlier(&thread);
	}
	Py_RETURN_NONE;
}

static PyObject *native_close(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	sampler_close();
	Py_RETURN_NONE;
}

static int close_at_exit(PyObject *module)
{
	PyObject *atexit = PyImport_ImportModule("atexit");
	PyObject *result = atexit ? PyObject_CallMethod(atexit, "register", "N",
							PyObject_GetAttrString(module, "_close"))
				  : NULL;

	Py_XDECREF(atexit);
	Py_XDECREF(result);
	return result ? 0 : -1;
}

static PyMethodDef native_functions[] = {
	{"start", native_start, METH_VARARGS, NULL},
	{"stop", native_stop, METH_NOARGS, NULL},
	{"flush", native_flush, METH_NOARGS, NULL},
	{"session", native_session, METH_NOARGS, NULL},
	{"set_process_tag", native_set_process_tag, METH_VARARGS, NULL},
	{"set_sampling_options", native_set_sampling_options, METH_VARARGS, NULL},
	{"register_thread", native_register_thread, METH_NOARGS, NULL},
	{"wants_thread_names", native_wants_thread_names, METH_NOARGS, NULL},
	{"name_thread", native_name_thread, METH_VARARGS, NULL},
	{"note_earlier_threads", native_note_earlier_threads, METH_VARARGS, NULL},
	{"_close", native_close, METH_NOARGS, NULL},
	{0},
};

static struct PyModuleDef native_module = {
	PyModuleDef_HEAD_INIT,
	.m_name = "ringprof._native",
	.m_size = -1,
	.m_methods = native_functions,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&native_module);

	if (!module || context_init() < 0 || tags_add_to_module(module) < 0 ||
	    close_at_exit(module) < 0 ||
	    PyModule_AddStringConstant(module, "version", RINGPROF_VERSION) < 0 ||
	    PyModule_AddStringConstant(module, "refusal",
				       sampler_attach() ? "" : ringprof_last_error()) < 0) {
		Py_XDECREF(module);
		return NULL;
	}
	native_walk_prepare();
	allocators_report(records_heap(), records_heap());
	return module;
}
