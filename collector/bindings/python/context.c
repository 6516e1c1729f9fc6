/*
 * A context's variables are a hash trie that is never changed, only replaced by one store. A
 * handler can therefore search the trie of its own thread at any instruction.
 */
#include "collector/bindings/python/context.h"

#include <internal/pycore_context.h>
#if PYTHON_MINOR <= 11
#include <internal/pycore_interp.h>
#endif

#define TRIE_LEVEL_BITS 5
#define TRIE_WAYS (1U << TRIE_LEVEL_BITS)
/* 32 bits of hash, then a node for those that collide. */
#define TRIE_LEVELS 8
#define MAX_COLLISIONS 16
/* With this many variables, the root is sure to be an array node. */
#define PROBE_VARIABLES 256

/* The trie's nodes, which the interpreter's headers don't declare. Their layout is the same from
 * 3.7 on. */
struct trie_pair {
	uintptr_t key; /* 0: the value is the next node */
	uintptr_t value;
};

struct bitmap_node { /* a collision node has a hash in place of the bitmap */
	PyVarObject head;
	uint32_t bitmap;
	struct trie_pair pairs[];
};

struct array_node {
	PyObject head;
	uintptr_t children[TRIE_WAYS];
};

static PyObject *tags_variable;
/* Tries that finalizers replaced; kept until that GC run is over. */
static PyObject *replaced_tries;
static uint32_t tags_hash;
static const PyTypeObject *bitmap_type;
static const PyTypeObject *array_type;

static const PyTypeObject *root_type(PyObject *context)
{
	return Py_TYPE(((PyContext *)context)->ctx_vars->h_root);
}

/* The nodes' types are not exported, so make a node of each. */
static int learn_node_types(void)
{
	PyObject *context = PyContext_New();

	if (!context || PyContext_Enter(context) < 0) {
		Py_XDECREF(context);
		return -1;
	}
	bitmap_type = root_type(context);
	for (int i = 0; i < PROBE_VARIABLES && root_type(context) == bitmap_type; i++) {
		PyObject *variable = PyContextVar_New("probe", NULL);
		PyObject *token = variable ? PyContextVar_Set(variable, Py_None) : NULL;

		Py_XDECREF(variable);
		if (!token)
			break;
		Py_DECREF(token);
	}
	array_type = root_type(context);
	PyContext_Exit(context);
	Py_DECREF(context);
	return PyErr_Occurred() ? -1 : 0;
}

int context_init(void)
{
	replaced_tries = PyList_New(0);
	if (!replaced_tries || learn_node_types() < 0)
		return -1;

	PyObject *no_tags = PyBytes_FromString("");
	tags_variable = no_tags ? PyContextVar_New("ringprof.tags", no_tags) : NULL;
	Py_XDECREF(no_tags);
	if (!tags_variable)
		return -1;

	uint64_t hash = (uint64_t)PyObject_Hash(tags_variable);
	tags_hash = (uint32_t)(hash ^ hash >> 32);
	if (tags_hash == UINT32_MAX) /* the trie keeps -1 for errors */
		tags_hash--;
	return 0;
}

#if PYTHON_MINOR <= 11

/*
 * In these versions any allocation may run the garbage collector. So a finalizer that ends a tag
 * block may have interrupted another change to the context. That change goes on to copy the trie
 * that we replace, and then discards our new one. So the old trie must stay alive until then, and
 * the variable must not cache our value.
 */
static bool is_in_finalizer(void)
{
	return PyThreadState_Get()->interp->gc.collecting;
}

static void invalidate_cache(void)
{
	if (is_in_finalizer())
		((PyContextVar *)tags_variable)->var_cached = NULL;
}

static PyObject *set_variable(PyObject *tags)
{
	const PyContext *context = (PyContext *)PyThreadState_Get()->context;

	if (is_in_finalizer()) {
		if (context && PyList_Append(replaced_tries, (PyObject *)context->ctx_vars) < 0)
			return NULL;
	} else if (PyList_GET_SIZE(replaced_tries) > 0 &&
		   PyList_SetSlice(replaced_tries, 0, PY_SSIZE_T_MAX, NULL) < 0) {
		return NULL;
	}

	/* Likewise, no finalizer may interrupt our own change. */
	bool was_enabled = PyGC_Disable();
	PyObject *token = PyContextVar_Set(tags_variable, tags);

	if (was_enabled)
		PyGC_Enable();
	invalidate_cache();
	return token;
}

#else

static void invalidate_cache(void)
{
}

static PyObject *set_variable(PyObject *tags)
{
	return PyContextVar_Set(tags_variable, tags);
}

#endif

PyObject *context_get_tags(void)
{
	PyObject *tags;

	if (PyContextVar_Get(tags_variable, NULL, &tags) < 0)
		return NULL;
	invalidate_cache();
	if (PyBytes_CheckExact(tags) && PyBytes_GET_SIZE(tags) <= RINGPROF_TAGS_MAX_BYTES)
		return tags;
	Py_DECREF(tags);
	return PyBytes_FromString("");
}

int context_set_tags(PyObject *tags)
{
	PyObject *token = set_variable(tags);

	Py_XDECREF(token);
	return token ? 0 : -1;
}

static uintptr_t word_at(struct peek *peek, uintptr_t object, size_t offset)
{
	uintptr_t word;

	return object && peek_read(peek, true, &word, object + offset, sizeof word) ? word : 0;
}

static struct trie_pair pair_at(struct peek *peek, uintptr_t node, size_t index)
{
	size_t offset = offsetof(struct bitmap_node, pairs) + index * sizeof(struct trie_pair);

	return (struct trie_pair){word_at(peek, node, offset),
				  word_at(peek, node, offset + sizeof(uintptr_t))};
}

static uintptr_t search_collisions(struct peek *peek, uintptr_t node)
{
	size_t count = word_at(peek, node, offsetof(PyVarObject, ob_size)) / 2;

	for (size_t i = 0; i < count && i < MAX_COLLISIONS; i++) {
		struct trie_pair pair = pair_at(peek, node, i);

		if (pair.key == (uintptr_t)tags_variable)
			return pair.value;
	}
	return 0;
}

static uintptr_t search_trie(struct peek *peek, uintptr_t node)
{
	uint32_t hash = tags_hash;

	for (int level = 0; node && level < TRIE_LEVELS; level++, hash >>= TRIE_LEVEL_BITS) {
		uintptr_t type = word_at(peek, node, offsetof(PyObject, ob_type));
		uint32_t way = hash % TRIE_WAYS;

		if (type == (uintptr_t)array_type) {
			node = word_at(peek, node,
				       offsetof(struct array_node, children) + way * sizeof node);
			continue;
		}
		if (type != (uintptr_t)bitmap_type)
			return search_collisions(peek, node);

		uint32_t bitmap = word_at(peek, node, offsetof(struct bitmap_node, bitmap));
		if (!(bitmap >> way & 1))
			return 0;
		struct trie_pair pair =
			pair_at(peek, node, __builtin_popcount(bitmap & ((1U << way) - 1)));
		if (pair.key)
			return pair.key == (uintptr_t)tags_variable ? pair.value : 0;
		node = pair.value;
	}
	return 0;
}

void context_append_tags(struct peek *peek, const PyThreadState *state, struct tag_set *out)
{
	uintptr_t trie = word_at(peek, (uintptr_t)state->context, offsetof(PyContext, ctx_vars));
	uintptr_t tags = search_trie(peek, word_at(peek, trie, offsetof(PyHamtObject, h_root)));

	if (word_at(peek, tags, offsetof(PyObject, ob_type)) != (uintptr_t)&PyBytes_Type)
		return;

	size_t size = word_at(peek, tags, offsetof(PyVarObject, ob_size));
	if (size <= sizeof out->bytes - out->size &&
	    peek_read(peek, true, out->bytes + out->size, tags + offsetof(PyBytesObject, ob_sval),
		      size))
		out->size += size;
}
