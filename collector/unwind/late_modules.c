/* Identifies the libraries that were loaded after start-up, and gives each one a module number. */
#include "collector/unwind/loader_list.h"
#include "collector/unwind/module_table.h"
#include "collector/unwind/modules.h"

#include <elf.h>
#include <link.h>
#include <string.h>

#define HASH_SEED UINT64_C(0xcbf29ce484222325)

/* A library that has been seen before, at whatever address. */
struct known_module {
	uint32_t number;
	uint32_t build_id_bytes;
	uintptr_t build_id_off;
	uintptr_t first_start;
	uint64_t fingerprint;
};

/* A hash of each known library's layout, for a quick first comparison. It is never 0, and storing
 * it publishes the entry of `known` with the same index. Handlers that race may add one library
 * twice. */
static _Atomic uint32_t layout_hashes[SEGMENT_MAX_MODULES];
static struct known_module known[SEGMENT_MAX_MODULES];
static _Atomic uint32_t known_count;

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
	return hash;
}

static bool read_path_address(const struct loaded_object *object, uintptr_t *path)
{
	return view_copy(path, (uintptr_t)&object->entry->l_name, sizeof *path);
}

/* A hash of the build id, or else of the ELF header and the path. 0 when they can't be read. */
static __attribute__((noinline)) uint64_t fingerprint_of(const struct loaded_object *object,
							 const struct known_module *like)
{
	uintptr_t start = object->start;
	uint8_t bytes[sizeof(Elf64_Ehdr)];

	if (like->build_id_bytes)
		return view_copy(bytes, start + like->build_id_off, like->build_id_bytes)
			       ? hash_bytes(HASH_SEED, bytes, like->build_id_bytes)
			       : 0;

	struct memory_view view;
	uintptr_t path;
	char letter;
	if (!view_copy(bytes, start, sizeof bytes) || !read_path_address(object, &path))
		return 0;
	uint64_t hash = hash_bytes(HASH_SEED, bytes, sizeof bytes);
	view_init(&view, 0, 0);
	for (size_t i = 0;
	     i < MODULE_PATH_BYTES && view_read(&view, path + i, &letter, 1) && letter; i++)
		hash = hash_bytes(hash, &letter, 1);
	return hash;
}

static uint32_t layout_hash_of(const struct loaded_object *object)
{
	uintptr_t header_off =
		object->eh_frame_header ? object->eh_frame_header - object->start : 0;

	return (uint32_t)(((object->end - object->start) << 32 ^ header_off) * HASH_SEED >> 32) | 1;
}

static const struct known_module *find_known(const struct loaded_object *object)
{
	uint32_t layout_hash = layout_hash_of(object);
	uint32_t count = atomic_load_explicit(&known_count, memory_order_relaxed);
	const struct known_module *hashed_like = NULL;
	uint64_t fingerprint = 0;

	for (uint32_t i = 0; i < count; i++) {
		/* Acquire: partner of add_known(). */
		if (atomic_load_explicit(&layout_hashes[i], memory_order_acquire) != layout_hash)
			continue;
		if (!hashed_like || hashed_like->build_id_off != known[i].build_id_off ||
		    hashed_like->build_id_bytes != known[i].build_id_bytes) {
			hashed_like = &known[i];
			fingerprint = fingerprint_of(object, hashed_like);
		}
		if (fingerprint == known[i].fingerprint)
			return &known[i];
	}
	return NULL;
}

static __attribute__((noinline)) const struct known_module *
add_known(const struct loaded_object *object)
{
	uintptr_t start = object->start;
	struct module_image image;
	struct memory_view view;
	uintptr_t path;

	view_init(&view, 0, 0);
	if (!module_image_read_at(&view, start, &image) || !read_path_address(object, &path))
		return NULL;

	struct known_module module = {
		.build_id_bytes = image.build_id_bytes,
		.build_id_off = image.build_id_bytes ? image.build_id_address - start : 0,
		.first_start = start,
	};
	module.fingerprint = fingerprint_of(object, &module);
	module.number = module.fingerprint ? module_table_add(&image, 0, &view, path) : 0;
	if (!module.number)
		return NULL;

	/* This can't overflow: each entry has taken a module number, and there are no more numbers
	 * than entries. */
	uint32_t index = atomic_fetch_add_explicit(&known_count, 1, memory_order_relaxed);
	known[index] = module;
	atomic_store_explicit(&layout_hashes[index], layout_hash_of(object), memory_order_release);
	return &known[index];
}

bool late_module_at(uintptr_t address, struct mapped_module *module)
{
	struct loaded_object object;
	const struct known_module *found =
		loader_list_find_cached(address, &object) ? find_known(&object) : NULL;

	if (!found && loader_list_find(address, &object)) {
		found = find_known(&object);
		if (!found)
			found = add_known(&object);
	}
	if (!found)
		return false;

	*module = (struct mapped_module){
		.start = object.start,
		.size = object.end - object.start,
		.frame_shift = frame_make(found->number, found->first_start) - object.start,
		.eh_frame_header = object.eh_frame_header,
	};
	return true;
}
