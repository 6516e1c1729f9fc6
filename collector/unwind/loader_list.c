#include "collector/unwind/loader_list.h"
#include "collector/base/kernel.h"
#include "collector/base/libc_kind.h"
#include "collector/unwind/module_image.h"
#include "collector/unwind/modules.h"

#include <dlfcn.h>

#define MAX_ENTRIES 8192
#define WALK_ATTEMPTS 3
#define HINT_COUNT 512
#define HINT_SPAN_LOG2 14
#define GAP_COUNT 8
#define GAP_LIFE_LOG2_NS 27
#define MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* struct dl_find_object, which older headers lack. */
struct dl_find_result {
	uint64_t flags;
	struct {
		uintptr_t start;
		uintptr_t end;
		const struct link_map *entry;
		uintptr_t eh_frame_header;
	};
	uint64_t reserved[7];
};

/* A cached range of addresses that belong to no library, such as a JIT's code. It is valid while
 * the list's last entry is unchanged. A torn entry fails its check, so relaxed order is enough. */
struct gap {
	_Atomic uintptr_t start;
	_Atomic uintptr_t end;
	_Atomic uint64_t check;
};

static int (*dl_find_object_function)(uintptr_t address, struct dl_find_result *result);
static const struct link_map *last_startup_entry;
/* These two may be stale, so what they point to is only read by copy, and then checked. */
static const struct link_map *_Atomic hints[HINT_COUNT];
static const struct link_map *_Atomic last_entry;
static struct gap gaps[GAP_COUNT];
static _Atomic unsigned gaps_made;

/* The fields that <link.h> shows are the same in every loader. */
static bool copy_entry(const struct link_map *entry, struct link_map *copy)
{
	return entry && view_copy(copy, (uintptr_t)entry, sizeof *copy);
}

void loader_list_init(void)
{
	struct link_map *entry = NULL;
	struct link_map next;

	if (dl_find_object_function || last_startup_entry)
		return;
	dl_find_object_function =
		(__typeof__(dl_find_object_function))dlsym(RTLD_DEFAULT, "_dl_find_object");
	if (dl_find_object_function)
		return;
	dlerror(); /* clear the error, or the host would find it */

	void *program = dlopen(NULL, RTLD_LAZY);
	if (!program || dlinfo(program, RTLD_DI_LINKMAP, (void *)&entry) < 0)
		return;
	for (struct link_map *candidate = entry->l_next;
	     copy_entry(candidate, &next) && startup_module_at(next.l_addr);
	     candidate = next.l_next)
		entry = candidate;
	last_startup_entry = entry;
}

static bool find_by_glibc(uintptr_t address, struct loaded_object *object)
{
	struct dl_find_result result;

	if (dl_find_object_function(address, &result) != 0)
		return false;
	*object = (struct loaded_object){result.start, result.end, result.eh_frame_header,
					 result.entry};
	return true;
}

/* Reads the library's own ELF headers, so the result describes what is mapped now even if the entry
 * is stale. */
static __attribute__((noinline)) bool describe(const struct link_map *entry,
					       const struct link_map *copy,
					       struct loaded_object *object, bool *has_build_id)
{
	struct module_image image;
	struct memory_view view;

	view_init(&view, 0, 0);
	if (!module_image_read_at(&view, copy->l_addr, &image) || image.start != copy->l_addr ||
	    (uintptr_t)copy->l_ld - image.start >= image.end - image.start)
		return false;
	*object = (struct loaded_object){image.start, image.end, image.eh_frame_header, entry};
	*has_build_id = image.build_id_bytes;
	return true;
}

static bool contains(const struct loaded_object *object, uintptr_t address)
{
	return address - object->start < object->end - object->start;
}

static const struct link_map *_Atomic *hint_for(uintptr_t address)
{
	return &hints[(address >> HINT_SPAN_LOG2) % HINT_COUNT];
}

/* Hashes a gap together with the list's last entry, which every dlopen changes. The coarse time
 * makes the gap expire, in case that entry was freed and its bytes still look the same. */
static uint64_t gap_check(uintptr_t start, uintptr_t end, const struct link_map *last)
{
	const uint64_t parts[] = {
		start,
		end,
		last->l_addr,
		(uintptr_t)last->l_name,
		(uintptr_t)last->l_ld,
		(uintptr_t)last->l_next,
		(uintptr_t)last->l_prev,
		kernel_wall_time_ns() >> GAP_LIFE_LOG2_NS,
	};
	uint64_t check = 0;

	for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
		check = __builtin_bswap64((check ^ parts[i]) * MULTIPLIER);
	return check;
}

static bool is_in_known_gap(uintptr_t address)
{
	struct link_map last;
	bool has_last = false;

	for (struct gap *gap = gaps; gap < gaps + GAP_COUNT; gap++) {
		uintptr_t start = atomic_load_explicit(&gap->start, memory_order_relaxed);
		uintptr_t end = atomic_load_explicit(&gap->end, memory_order_relaxed);

		if (address - start >= end - start)
			continue;
		has_last = has_last || copy_entry(atomic_load(&last_entry), &last);
		if (has_last && atomic_load_explicit(&gap->check, memory_order_relaxed) ==
					gap_check(start, end, &last))
			return true;
	}
	return false;
}

static void note_gap(uintptr_t start, uintptr_t end, const struct link_map *last)
{
	struct gap *gap = &gaps[atomic_fetch_add(&gaps_made, 1) % GAP_COUNT];

	atomic_store_explicit(&gap->start, start, memory_order_relaxed);
	atomic_store_explicit(&gap->end, end, memory_order_relaxed);
	atomic_store_explicit(&gap->check, gap_check(start, end, last), memory_order_relaxed);
}

/* The entries on either side of an address. */
struct neighbours {
	const struct link_map *below;
	struct link_map below_copy;
	uintptr_t next_start;
	struct link_map last_copy;
};

/* False when the list changed under us. */
static bool walk_list(uintptr_t address, struct neighbours *found)
{
	const struct link_map *entry = last_startup_entry;
	struct link_map *copy = &found->last_copy;

	*found = (struct neighbours){.next_start = UINTPTR_MAX};
	if (!copy_entry(entry, copy))
		return false;
	for (size_t steps = 0; copy->l_next; steps++) {
		const struct link_map *previous = entry;

		entry = copy->l_next;
		if (steps == MAX_ENTRIES || !copy_entry(entry, copy) || copy->l_prev != previous)
			return false;
		if (copy->l_addr > address && copy->l_addr < found->next_start) {
			found->next_start = copy->l_addr;
		} else if (copy->l_addr <= address && copy->l_addr >= found->below_copy.l_addr) {
			/* Of two entries with one address, the earlier is being unloaded. */
			found->below = entry;
			found->below_copy = *copy;
		}
	}
	atomic_store(&last_entry, entry);
	return true;
}

bool loader_list_find_cached(uintptr_t address, struct loaded_object *object)
{
	if (dl_find_object_function)
		return find_by_glibc(address, object);

	const struct link_map *entry = atomic_load(hint_for(address));
	struct link_map copy;
	bool has_build_id;

	/* musl never unloads a library. */
	return copy_entry(entry, &copy) && describe(entry, &copy, object, &has_build_id) &&
	       contains(object, address) && (has_build_id || LIBC_IS_MUSL);
}

bool loader_list_find(uintptr_t address, struct loaded_object *object)
{
	struct neighbours found;
	bool has_build_id;

	if (dl_find_object_function)
		return find_by_glibc(address, object);
	if (is_in_known_gap(address))
		return false;
	for (int attempt = 1; !walk_list(address, &found); attempt++)
		if (attempt == WALK_ATTEMPTS)
			return false;

	object->end = 0;
	if (found.below && !describe(found.below, &found.below_copy, object, &has_build_id))
		return false;
	if (address < object->end) {
		atomic_store(hint_for(address), found.below);
		return true;
	}
	atomic_store(hint_for(address), NULL);
	note_gap(object->end, found.next_start, &found.last_copy);
	return false;
}
