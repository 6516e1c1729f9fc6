/* A tag that doesn't fit gets a warning, not an exception: it must not fail the host's request. */
#include "collector/bindings/python/tags.h"
#include "collector/bindings/python/context.h"

#include <sys/param.h>

#define MAX_NESTED_SPANS 4

/* tag_set.h stores its error messages here. The collector's variable of this name is not exported,
 * so we define our own. */
_Thread_local const char *last_error_text;

/* The context's tags while they are being changed. */
struct draft {
	struct tag_set sets[2];
	bool current;
	bool has_new_name; /* a tag that names spans has been set */
};

struct tag_block {
	PyObject_HEAD PyObject *tags; /* a mapping */
	PyObject *outer;              /* the tags outside and inside; set while entered */
	PyObject *inner;
	PyObject *context;    /* a weak reference */
	struct span_ref span; /* that the block is part of; its start is 0 for none */
};

static void load_set(struct tag_set *set, PyObject *bytes)
{
	set->size = (uint64_t)PyBytes_GET_SIZE(bytes);
	tag_copy(set->bytes, (const uint8_t *)PyBytes_AS_STRING(bytes), set->size);
}

/* Loads the context's tags into the draft. Returns a new reference to them. */
static PyObject *draft_begin(struct draft *draft)
{
	PyObject *tags = context_get_tags();

	draft->current = 0;
	draft->has_new_name = false;
	if (tags)
		load_set(&draft->sets[0], tags);
	return tags;
}

static int draft_apply(struct draft *draft, const struct tag_change *change)
{
	int result =
		tag_set_apply(&draft->sets[!draft->current], &draft->sets[draft->current], change);

	draft->current ^= result == 0;
	return result;
}

/* Stores the draft in the context. Returns a new reference to the stored tags. */
static PyObject *draft_commit(const struct draft *draft)
{
	const struct tag_set *set = &draft->sets[draft->current];
	PyObject *tags = PyBytes_FromStringAndSize((const char *)set->bytes, (Py_ssize_t)set->size);

	if (tags && context_set_tags(tags) < 0)
		Py_CLEAR(tags);
	if (draft->has_new_name && collector)
		collector->span_rename(set->bytes, set->size);
	return tags;
}

static void draft_remove_span(struct draft *draft, struct span_ref ref)
{
	draft_apply(draft, &(struct tag_change){.header = SPAN_REF_TAG_HEADER, .key = &ref});
}

/* Returns how many spans the draft has, of those without these flags. */
static size_t draft_find_spans(const struct draft *draft, unsigned flags, struct span_ref *oldest)
{
	const struct tag_set *set = &draft->sets[draft->current];
	struct span_ref ref;
	struct tag_view tag;
	size_t count = 0;

	for (size_t offset = 0; tag_next(set->bytes, set->size, &offset, &tag);)
		if (span_ref_from_tag(&tag, &ref) && !(ref.flags & flags) && count++ == 0)
			*oldest = ref;
	return count;
}

/* A server may hand each request the context of the one before, so the oldest has to make way. */
static void draft_add_span(struct draft *draft, struct span_ref ref)
{
	struct span_ref oldest;

	if (!ref.start_ns)
		return;
	if (draft_find_spans(draft, 0, &oldest) >= MAX_NESTED_SPANS)
		draft_remove_span(draft, oldest);
	draft_apply(draft,
		    &(struct tag_change){.header = SPAN_REF_TAG_HEADER, .key = &ref, .value = ""});
	draft->has_new_name = false; /* it got its tags when it began */
}

/* Returns str(object) as UTF-8. The text belongs to *owner, which the caller must release. */
static const char *text_of(PyObject *object, PyObject **owner)
{
	PyObject *string = PyUnicode_Check(object) ? Py_NewRef(object) : PyObject_Str(object);

	*owner = string;
	if (!string || PyUnicode_IS_COMPACT_ASCII(string))
		return string ? PyUnicode_DATA(string) : NULL;
	*owner = PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace");
	Py_DECREF(string);
	return *owner ? PyBytes_AS_STRING(*owner) : NULL;
}

/* A NULL value removes the tag. 1 when done, 0 after a warning, -1 with an exception. */
static int draft_put(struct draft *draft, PyObject *key, PyObject *value)
{
	PyObject *owners[2] = {0};
	const char *key_text = text_of(key, &owners[0]);
	const char *value_text = key_text && value ? text_of(value, &owners[1]) : NULL;
	struct tag_change change;
	int result = 1;

	if (!key_text || (value && !value_text))
		result = -1;
	else if (tag_change_from_text(&change, key_text, value_text) < 0 ||
		 draft_apply(draft, &change) < 0)
		result = PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
					  "ringprof: the tag '%.128s' is left out: %s", key_text,
					  last_error_text);
	else if (value && span_name_rank(key_text, change.header.key_bytes))
		draft->has_new_name = true;
	Py_XDECREF(owners[0]);
	Py_XDECREF(owners[1]);
	return result;
}

static int draft_put_all(struct draft *draft, PyObject *mapping)
{
	PyObject *dict = PyDict_CheckExact(mapping)
				 ? Py_NewRef(mapping)
				 : PyObject_CallOneArg((PyObject *)&PyDict_Type, mapping);
	PyObject *key;
	PyObject *value;
	int result = dict ? 0 : -1;

	for (Py_ssize_t at = 0; result >= 0 && PyDict_Next(dict, &at, &key, &value);) {
		/* A __str__ could take them out of the dict. */
		Py_INCREF(key);
		Py_INCREF(value);
		result = draft_put(draft, key, value);
		Py_DECREF(key);
		Py_DECREF(value);
	}
	Py_XDECREF(dict);
	return result;
}

static PyObject *change_one(PyObject *key, PyObject *value)
{
	struct draft draft;
	PyObject *before = draft_begin(&draft);
	int result = before ? draft_put(&draft, key, value) : -1;
	PyObject *after = result >= 0 ? draft_commit(&draft) : NULL;

	Py_XDECREF(before);
	Py_XDECREF(after);
	return after ? PyBool_FromLong(result) : NULL;
}

static PyObject *add_thread_tag(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
	static char *names[] = {"key", "value", NULL};
	PyObject *key;
	PyObject *value;

	return PyArg_ParseTupleAndKeywords(args, keywords, "OO:add_thread_tag", names, &key, &value)
		       ? change_one(key, value)
		       : NULL;
}

static PyObject *remove_thread_tag(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
	static char *names[] = {"key", "value", NULL};
	PyObject *key;
	PyObject *unused;

	return PyArg_ParseTupleAndKeywords(args, keywords, "O|O:remove_thread_tag", names, &key,
					   &unused)
		       ? change_one(key, NULL)
		       : NULL;
}

/* Returns a weak reference that identifies the current context, or NULL if there is none. Python
 * returns the same reference object for one context as long as anyone holds it. The context's
 * address would not do, since addresses are reused at once. */
static PyObject *refer_to_context(void)
{
	PyObject *context = PyThreadState_Get()->context;
	PyObject *reference = context ? PyWeakref_NewRef(context, NULL) : NULL;

	if (!reference)
		PyErr_Clear();
	return reference;
}

static bool began_in_this_context(const struct tag_block *block)
{
	PyObject *reference = refer_to_context();
	bool is_same = reference == block->context;

	Py_XDECREF(reference);
	return is_same;
}

static PyObject *block_enter(PyObject *self, PyObject *Py_UNUSED(none))
{
	struct tag_block *block = (struct tag_block *)self;
	struct draft draft;

	if (block->outer)
		return PyErr_Format(PyExc_RuntimeError,
				    "this tag block is in use: call tag_wrapper() for each `with`");
	block->outer = draft_begin(&draft);
	if (block->outer && draft_put_all(&draft, block->tags) >= 0) {
		draft_add_span(&draft, block->span);
		block->inner = draft_commit(&draft);
	}
	if (block->inner) {
		Py_XSETREF(block->context, refer_to_context());
		Py_RETURN_NONE;
	}
	Py_CLEAR(block->outer);
	return NULL;
}

/* The change that gives `tag` the value that it has in `set`. */
static struct tag_change change_to_match(const struct tag_set *set, const struct tag_view *tag)
{
	struct tag_change change = {.header = tag->header, .key = tag->key};
	struct tag_view found;
	size_t start;
	size_t end;

	if (tag_set_find(set, &change, &start, &end, &found)) {
		change.header = found.header;
		change.value = found.value;
	}
	return change;
}

/* For a block whose tags were changed inside it, or that ends in another context than it began in.
 * Undoes only the tags that the block set, and that still have that value. */
static __attribute__((noinline)) int undo_own_tags(PyObject *outer_tags, PyObject *inner)
{
	const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(inner);
	struct tag_set outer;
	struct tag_view tag;
	struct draft draft;
	PyObject *before = draft_begin(&draft);

	if (!before)
		return -1;
	Py_DECREF(before);
	load_set(&outer, outer_tags);
	for (size_t at = 0; tag_next(bytes, (size_t)PyBytes_GET_SIZE(inner), &at, &tag);) {
		struct tag_change now = change_to_match(&draft.sets[draft.current], &tag);
		struct tag_change back = change_to_match(&outer, &tag);

		if (now.value && now.header.value_bytes == tag.header.value_bytes &&
		    tag_equal(now.value, tag.value, tag.header.value_bytes) &&
		    draft_apply(&draft, &back) < 0) {
			back.value = NULL; /* no room for the outer value; ours must still go */
			draft_apply(&draft, &back);
		}
	}

	PyObject *after = draft_commit(&draft);
	Py_XDECREF(after);
	return after ? 0 : -1;
}

static int restore_tags(PyObject *outer, PyObject *inner)
{
	PyObject *now = context_get_tags();
	int result = !now           ? -1
		     : now == inner ? context_set_tags(outer)
				    : undo_own_tags(outer, inner);

	Py_XDECREF(now);
	return result;
}

static PyObject *block_exit(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
	struct tag_block *block = (struct tag_block *)self;
	PyObject *outer = block->outer;
	PyObject *inner = block->inner;

	if (!inner)
		Py_RETURN_NONE;
	block->outer = block->inner = NULL;

	/* An abandoned coroutine is closed by whichever task happens to garbage-collect it. Leave
	 * that task's tags alone. */
	bool is_unrelated_task =
		count > 0 && args[0] == PyExc_GeneratorExit && !began_in_this_context(block);
	int result = is_unrelated_task ? 0 : restore_tags(outer, inner);
	Py_DECREF(outer);
	Py_DECREF(inner);
	return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *block_decorate(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords))
{
	PyObject *function;
	PyObject *module = PyArg_ParseTuple(args, "O:tag_wrapper", &function)
				   ? PyImport_ImportModule("ringprof._decorator")
				   : NULL;
	PyObject *result = module ? PyObject_CallMethod(module, "tagged", "OO", function,
							((struct tag_block *)self)->tags)
				  : NULL;

	Py_XDECREF(module);
	return result;
}

static void block_free(PyObject *self)
{
	struct tag_block *block = (struct tag_block *)self;

	Py_XDECREF(block->tags);
	Py_XDECREF(block->outer);
	Py_XDECREF(block->inner);
	Py_XDECREF(block->context);
	PyObject_Free(self);
}

static PyMethodDef block_methods[] = {
	{"__enter__", block_enter, METH_NOARGS, NULL},
	{"__exit__", (PyCFunction)(void (*)(void))block_exit, METH_FASTCALL, NULL},
	{0},
};

static PyTypeObject block_type = {
	.ob_base = {PyObject_HEAD_INIT(NULL) 0},
	.tp_name = "ringprof._native.TagBlock",
	.tp_basicsize = sizeof(struct tag_block),
	.tp_dealloc = block_free,
	.tp_call = block_decorate,
	.tp_methods = block_methods,
};

static PyObject *block_new(PyObject *tags, struct span_ref span)
{
	struct tag_block *block = PyObject_New(struct tag_block, &block_type);

	if (block) {
		block->tags = Py_NewRef(tags);
		block->outer = block->inner = block->context = NULL;
		block->span = span;
	}
	return (PyObject *)block;
}

static PyObject *tag_wrapper(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
			     PyObject *names)
{
	if (count + (names ? PyTuple_GET_SIZE(names) : 0) != 1 ||
	    (count == 0 && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "tags")) ||
	    !(PyDict_Check(args[0]) || PyObject_HasAttrString(args[0], "keys")))
		return PyErr_Format(PyExc_TypeError,
				    "tag_wrapper() takes one mapping, such as {'route': '/cart'}");
	return block_new(args[0], (struct span_ref){0});
}

/* These two are converters for PyArg_ParseTuple. Empty bytes stand for none. */
static int read_ref(PyObject *bytes, void *ref)
{
	*(struct span_ref *)ref = (struct span_ref){0};
	if (PyBytes_Check(bytes) && PyBytes_GET_SIZE(bytes) == sizeof(struct span_ref))
		memcpy(ref, PyBytes_AS_STRING(bytes), sizeof(struct span_ref));
	return 1;
}

static int read_ids(PyObject *bytes, void *ids)
{
	Py_ssize_t size = PyBytes_Size(bytes);

	if (size > 0 && size != SPAN_IDS_BYTES)
		PyErr_Format(PyExc_ValueError, "a span's id and its trace's take 24 bytes");
	*(const char **)ids = size == SPAN_IDS_BYTES ? PyBytes_AS_STRING(bytes) : NULL;
	return size == 0 || size == SPAN_IDS_BYTES;
}

static PyObject *begin_span(PyObject *Py_UNUSED(module), PyObject *args)
{
	const uint8_t *ids;
	PyObject *tags;
	struct draft draft;

	if (!PyArg_ParseTuple(args, "O&O:begin_span", read_ids, &ids, &tags))
		return NULL;
	if (!collector || !collector->profiles())
		return PyBytes_FromString("");

	PyObject *before = draft_begin(&draft);
	Py_XDECREF(before);
	if (!before || draft_put_all(&draft, tags) < 0)
		return NULL;

	const struct tag_set *set = &draft.sets[draft.current];
	struct span_ref ref = collector->span_begin(ids, set->bytes, set->size);
	return PyBytes_FromStringAndSize((const char *)&ref, sizeof ref);
}

/* The context's tags are left out: a span may end in a task that works for another. */
static PyObject *end_span(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct span_ref ref;
	const uint8_t *ids;
	PyObject *tags;
	struct draft draft;

	if (!PyArg_ParseTuple(args, "O&O&O:end_span", read_ref, &ref, read_ids, &ids, &tags))
		return NULL;
	if (!collector || !ref.start_ns)
		Py_RETURN_NONE;
	draft.current = 0;
	draft.sets[0].size = 0;

	int result = draft_put_all(&draft, tags);
	collector->span_end(ref, ids, draft.sets[draft.current].bytes,
			    draft.sets[draft.current].size);
	return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *span_block(PyObject *Py_UNUSED(module), PyObject *args)
{
	struct span_ref ref;
	PyObject *tags;

	return PyArg_ParseTuple(args, "O&O:span_block", read_ref, &ref, &tags)
		       ? block_new(tags, ref)
		       : NULL;
}

static PyObject *set_span(PyObject *Py_UNUSED(module), PyObject *args)
{
	const uint8_t *ids;
	PyObject *key;
	PyObject *name;
	PyObject *refs = NULL;
	struct span_ref ref;
	struct draft draft;

	if (!PyArg_ParseTuple(args, "O&UO|O!:set_span", read_ids, &ids, &key, &name, &PyList_Type,
			      &refs))
		return NULL;

	PyObject *before = draft_begin(&draft);
	if (!before)
		return NULL;
	Py_DECREF(before);
	draft_apply(&draft, &(struct tag_change){.header = {TAG_SPAN, 0, SPAN_IDS_BYTES},
						 .key = "",
						 .value = ids});
	while (draft_find_spans(&draft, SPAN_REQUEST, &ref))
		draft_remove_span(&draft, ref);
	if (draft_put(&draft, key, ids ? name : NULL) < 0)
		return NULL;

	/* The innermost ones that fit. A request's span does not make way for them. */
	Py_ssize_t count = refs ? PyList_GET_SIZE(refs) : 0;
	Py_ssize_t room = MAX(1, MAX_NESTED_SPANS - (Py_ssize_t)draft_find_spans(&draft, 0, &ref));

	for (Py_ssize_t i = MAX(0, count - room); i < count; i++) {
		read_ref(PyList_GET_ITEM(refs, i), &ref);
		draft_add_span(&draft, ref);
	}

	PyObject *after = draft_commit(&draft);
	Py_XDECREF(after);
	return after ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef tag_functions[] = {
	{"tag_wrapper", (PyCFunction)(void (*)(void))tag_wrapper, METH_FASTCALL | METH_KEYWORDS,
	 "tag_wrapper(tags)\n--\n\nTags the samples of a `with` block or a decorated function."},
	{"add_thread_tag", (PyCFunction)(void (*)(void))add_thread_tag,
	 METH_VARARGS | METH_KEYWORDS,
	 "add_thread_tag(key, value)\n--\n\nTags the samples of this thread or asyncio task."},
	{"remove_thread_tag", (PyCFunction)(void (*)(void))remove_thread_tag,
	 METH_VARARGS | METH_KEYWORDS,
	 "remove_thread_tag(key, value=None)\n--\n\nTakes a tag off, whatever its value."},
	{"set_span", set_span, METH_VARARGS, NULL},
	{"begin_span", begin_span, METH_VARARGS, NULL},
	{"end_span", end_span, METH_VARARGS, NULL},
	{"span_block", span_block, METH_VARARGS, NULL},
	{0},
};

int tags_add_to_module(PyObject *module)
{
	return PyModule_AddType(module, &block_type) < 0
		       ? -1
		       : PyModule_AddFunctions(module, tag_functions);
}
