#include "collector/unwind/module_table.h"
#include "shm/base/raw_syscall.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define FOLDER_ROOM_BYTES 1024

static struct own_region *entries;
static _Atomic uint32_t entries_used_bytes;
static _Atomic uint32_t entry_offsets[SEGMENT_MAX_MODULES]; /* as in the ring: 1 + the offset */
static _Atomic uint32_t last_number;
static struct segment_writer *ring;

static bool take_number(uint32_t *number)
{
	uint32_t last = atomic_load(&last_number);

	do {
		if (last == SEGMENT_MAX_MODULES - 1)
			return false;
	} while (!atomic_compare_exchange_weak(&last_number, &last, last + 1));
	*number = last + 1;
	return true;
}

static struct module_entry *entry_at(uint32_t offset)
{
	return (struct module_entry *)(entries->start + offset);
}

int module_table_prepare(void)
{
	struct own_region_plan plan = {.capacity_bytes = WRITER_MODULES_BYTES};

	return entries ? 0 : own_region_new(&plan, &entries);
}

/* Maps the space before claiming it, so that a refusal wastes none. */
static bool take_room(uint32_t size, uint32_t *offset)
{
	*offset = atomic_load(&entries_used_bytes);
	do {
		if (!entries || own_region_grow(entries, *offset + size) < 0)
			return false;
	} while (!atomic_compare_exchange_weak(&entries_used_bytes, offset, *offset + size));
	return true;
}

static size_t measure_path(struct memory_view *view, uintptr_t path, bool *is_relative)
{
	size_t length = 0;
	char letter;

	*is_relative = false;
	for (; length < MODULE_PATH_BYTES - FOLDER_ROOM_BYTES &&
	       view_read(view, path + length, &letter, 1) && letter;
	     length++)
		if (length == 0)
			*is_relative = letter != '/';
	return length;
}

static void describe_file(struct module_entry *entry, const char *path)
{
	struct stat file = {0};

	if (raw_syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0) < 0)
		return;
	entry->file_bytes = (uint64_t)file.st_size;
	entry->file_mtime_ns =
		(uint64_t)file.st_mtim.tv_sec * 1000000000 + (uint64_t)file.st_mtim.tv_nsec;
}

static uint32_t refuse(void)
{
	if (ring)
		writer_count(ring, COUNTER_MODULES_REFUSED, 1);
	return 0;
}

uint32_t module_table_add(const struct module_image *image, uint8_t flags, struct memory_view *view,
			  uintptr_t path)
{
	bool is_relative;
	size_t length = measure_path(view, path, &is_relative);
	size_t folder_room = is_relative && !(flags & MODULE_VDSO) ? FOLDER_ROOM_BYTES : 0;
	uint32_t size = (sizeof(struct module_entry) + folder_room + length + 1 + 7) & ~7U;
	uint32_t number;
	uint32_t offset;

	if (atomic_load(&last_number) == SEGMENT_MAX_MODULES - 1 || !take_room(size, &offset) ||
	    !take_number(&number))
		return refuse();

	struct module_entry *entry = entry_at(offset);
	char *text = (char *)(entry + 1);
	/* The length that getcwd gives counts the NUL, which becomes the slash. */
	long folder_bytes = folder_room ? raw_syscall(SYS_getcwd, text, folder_room) : 0;
	if (folder_bytes > 0)
		text[folder_bytes - 1] = '/';
	else
		folder_bytes = 0;
	if (!view_read(view, path, text + folder_bytes, length))
		length = 0;
	text[folder_bytes + length] = '\0';

	*entry = (struct module_entry){
		.start = image->start,
		.end = image->end,
		.bias = image->bias,
		.path_bytes = (uint16_t)(folder_bytes + length),
		.flags = flags,
		.build_id_bytes = image->build_id_bytes,
	};
	memcpy(entry->build_id, image->build_id, sizeof entry->build_id);
	if (!entry->build_id_bytes)
		describe_file(entry, text);
	if (ring && writer_publish_module(ring, number, offset, entry) < 0)
		return refuse();
	atomic_store(&entry_offsets[number], offset + 1);
	return number;
}

const struct module_entry *module_table_entry(uint32_t number)
{
	uint32_t offset_plus_1 =
		number < SEGMENT_MAX_MODULES ? atomic_load(&entry_offsets[number]) : 0;

	return offset_plus_1 ? entry_at(offset_plus_1 - 1) : NULL;
}

uint32_t module_table_last_number(void)
{
	return atomic_load(&last_number);
}

uint32_t module_table_bytes(void)
{
	return atomic_load(&entries_used_bytes);
}

void module_table_publish_to(struct segment_writer *writer)
{
	ring = writer;
	for (uint32_t number = 1; writer && number <= atomic_load(&last_number); number++) {
		uint32_t offset_plus_1 = atomic_load(&entry_offsets[number]);

		if (offset_plus_1)
			writer_publish_module(writer, number, offset_plus_1 - 1,
					      entry_at(offset_plus_1 - 1));
	}
}
