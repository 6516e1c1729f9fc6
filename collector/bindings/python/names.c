/*
 * A fixed-size cache from a code object's address to its id. An address stays in the cache only
 * while its object exists: we insert it before validating the object, and the object's destructor
 * removes it.
 */
#include "collector/bindings/python/names.h"

#define SET_BITS 12
#define WAYS 4
/* A bit in a slot's key, set while one writer owns the slot. */
#define KEY_BUSY ((uintptr_t)1)
#define COPIED_CHARACTERS 256

struct name_slot {
	_Atomic uintptr_t key;
	_Atomic uint32_t id;
};

static _Alignas(64) struct name_slot name_sets[1U << SET_BITS][WAYS];
static destructor free_code;

static struct name_slot *set_of(uintptr_t code)
{
	return name_sets[hash_address(code, SET_BITS)];
}

void names_prefetch(uintptr_t code)
{
	__builtin_prefetch(set_of(code));
}

static void forget_code(uintptr_t code)
{
	struct name_slot *set = set_of(code);

	for (int way = 0; way < WAYS; way++) {
		uintptr_t key = atomic_load(&set[way].key);

		while ((key & ~KEY_BUSY) == code &&
		       !atomic_compare_exchange_weak(&set[way].key, &key, key & KEY_BUSY)) {
		}
	}
}

/* Removes the entry twice, because the destructor briefly revives the object for code watchers, and
 * a sample could insert it again. */
static void forget_and_free_code(PyObject *code)
{
	forget_code((uintptr_t)code);
	free_code(code);
	forget_code((uintptr_t)code);
}

void names_watch_code(void)
{
	if (free_code)
		return;
	free_code = PyCode_Type.tp_dealloc;
	PyCode_Type.tp_dealloc = forget_and_free_code;
}

/* A freed object keeps its type, but has NULL or a pointer in place of its reference count. Real
 * counts, even those of immortal objects, have bits 32 to 47 clear. */
static bool is_allocated_code(const PyCodeObject *copy)
{
	uint64_t count = (uint64_t)((const PyObject *)copy)->ob_refcnt;

	return Py_IS_TYPE((PyObject *)copy, &PyCode_Type) && (uint32_t)count != 0 &&
	       (uint16_t)(count >> 32) == 0;
}

/* `out` has room for 4 bytes. */
static size_t put_utf8(char *out, uint32_t character)
{
	/* An escaped byte of a non-UTF-8 file name. */
	if (character >= 0xdc80 && character <= 0xdcff) {
		out[0] = (char)character;
		return 1;
	}
	static const uint8_t lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
	size_t size = 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	for (size_t i = size - 1; i > 0; i--, character >>= 6)
		out[i] = (char)(0x80 | (character & 0x3f));
	out[0] = (char)(lead[size] | character);
	return size;
}

/* Copies a string as UTF-8. If it is too long we keep the end, which is the more useful part of a
 * path or a dotted name. */
static size_t copy_string(const PyObject *address, char *out, size_t room)
{
	uint8_t units[COPIED_CHARACTERS * sizeof(Py_UCS4)];
	PyUnicodeObject string;
	const PyASCIIObject *head = (const PyASCIIObject *)&string;
	size_t size = 0;

	if (!collector->copy(&string, (uintptr_t)address, sizeof *head) || head->length < 0 ||
	    head->state.kind == 0 || head->state.kind > sizeof(Py_UCS4))
		return 0;
	uintptr_t data = (uintptr_t)address +
			 (head->state.ascii ? sizeof *head : sizeof(PyCompactUnicodeObject));
	if (!head->state.compact) { /* a subclass of str */
		if (!collector->copy(&string, (uintptr_t)address, sizeof string))
			return 0;
		data = (uintptr_t)string.data.any;
	}

	size_t unit = head->state.kind;
	size_t left = Py_MIN((size_t)head->length, room / (head->state.ascii ? 1 : 4));
	for (data += ((size_t)head->length - left) * unit; left > 0;) {
		size_t count = Py_MIN(left, COPIED_CHARACTERS);

		if (!collector->copy(units, data, count * unit))
			break;
		for (size_t i = 0; i < count; i++) {
			uint32_t character = 0;

			memcpy(&character, units + i * unit, unit); /* little-endian */
			size += put_utf8(out + size,
					 head->state.ascii ? character & 0x7f : character);
		}
		data += count * unit;
		left -= count;
	}
	return size;
}

static bool define_name(uintptr_t address, uint32_t *id)
{
	char function[NAME_MAX_FUNCTION_BYTES];
	char file[NAME_MAX_FILE_BYTES];
	PyCodeObject code;

	if (!collector->copy(&code, address, sizeof code) || !is_allocated_code(&code))
		return false;
#if PYTHON_MINOR >= 11
	const PyObject *name = code.co_qualname;
#else
	const PyObject *name = code.co_name;
#endif
	struct name_text text = {
		.function = function,
		.function_bytes = copy_string(name, function, sizeof function),
		.file = file,
		.file_bytes = copy_string(code.co_filename, file, sizeof file),
		.first_line = (uint32_t)code.co_firstlineno,
	};
	*id = collector->name_reserve();
	collector->name_define(*id, &text);
	return true;
}

/* Returns NULL if another writer owns the chosen slot. */
static struct name_slot *claim_slot(struct name_slot *set, uintptr_t code)
{
	static _Atomic unsigned next_victim;
	struct name_slot *slot = NULL;

	/* A fork may leave a slot busy for good. */
	for (int way = 0; way < WAYS && !slot; way++) {
		uintptr_t key = atomic_load(&set[way].key);

		if (key == 0 ||
		    (!(key & KEY_BUSY) && !collector->name_is_current(atomic_load(&set[way].id))))
			slot = &set[way];
	}
	if (!slot)
		slot = &set[atomic_fetch_add(&next_victim, 1) % WAYS];

	uintptr_t key = atomic_load(&slot->key);
	return !(key & KEY_BUSY) &&
			       atomic_compare_exchange_strong(&slot->key, &key, code | KEY_BUSY)
		       ? slot
		       : NULL;
}

static __attribute__((noinline)) bool learn_code(struct name_slot *set, uintptr_t code,
						 uint32_t *id)
{
	struct name_slot *slot = claim_slot(set, code);
	uintptr_t claimed = code | KEY_BUSY;
	bool is_code = define_name(code, id);

	if (!slot)
		return is_code;
	atomic_store(&slot->id, is_code ? *id : 0);
	if (!is_code || !atomic_compare_exchange_strong(&slot->key, &claimed, code)) {
		atomic_store(&slot->key, 0);
		return false;
	}
	return true;
}

bool names_look_up(uintptr_t code, uint32_t *id)
{
	struct name_slot *set = set_of(code);

	if (code % sizeof(void *))
		return false;
	for (int way = 0; way < WAYS; way++) {
		if (atomic_load(&set[way].key) != code)
			continue;
		*id = atomic_load(&set[way].id);
		if (atomic_load(&set[way].key) == code && collector->name_is_current(*id))
			return true;
	}
	return learn_code(set, code, id);
}
