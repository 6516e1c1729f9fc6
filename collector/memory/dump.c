#include "collector/memory/dump.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/base/own_mappings.h"
#include "collector/memory/jemalloc.h"
#include "collector/sampling/recording.h"
#include "collector/unwind/module_table.h"
#include "collector/unwind/modules.h"

#include <stdio.h>
#include <sys/mman.h>

#define RESERVE_STEP_BYTES 65536U
#define BLOCK_BYTES 8192

/* The state of copying a dump into one of the ring's two slots. */
struct dump_copy {
	struct dump_slot slot;
	uint8_t *bytes;
	uint32_t *reserved_bytes;
	uint64_t last_end;

	/* The first bytes of the current line, held back until we know whether to keep the line. */
	char start[4];
	size_t start_bytes;
	bool is_skipping;
	bool is_over;
};

static uint64_t serial;
static uint32_t reserved_bytes[2];
/* The file that jemalloc writes to. It is a memfd, so it works under any user and leaves nothing
 * behind, however the host ends. */
static struct kept_descriptor file;

void dump_begin_ring(void)
{
	serial = reserved_bytes[0] = reserved_bytes[1] = 0;
	descriptor_drop(&file); /* still open if we were forked in the middle of a dump */
}

static bool append(struct dump_copy *copy, const void *bytes, size_t size)
{
	while (copy->slot.bytes + size > *copy->reserved_bytes && !copy->is_over) {
		if (*copy->reserved_bytes < DUMP_SLOT_BYTES &&
		    writer_reserve(&recording.writer, copy->bytes + *copy->reserved_bytes,
				   RESERVE_STEP_BYTES) == 0) {
			*copy->reserved_bytes += RESERVE_STEP_BYTES;
		} else {
			copy->slot.flags |= DUMP_CUT_SHORT;
			copy->is_over = true;
		}
	}
	if (copy->is_over)
		return false;
	memcpy(copy->bytes + copy->slot.bytes, bytes, size);
	copy->slot.bytes += (uint32_t)size;
	return true;
}

struct search {
	uintptr_t address;
	struct mapped_module module;
};

static int find_module(void *argument)
{
	struct search *search = argument;
	const struct mapped_module *at_start = startup_module_at(search->address);

	if (at_start)
		search->module = *at_start;
	return at_start || late_module_at(search->address, &search->module);
}

/* Whether the module is jemalloc's own library. When jemalloc is linked into a larger module, its
 * frames can't be told from the rest. */
static bool is_jemalloc_alone(const struct mapped_module *module)
{
	const struct module_entry *entry =
		module_table_entry(frame_module(module->start + module->frame_shift));

	return (uintptr_t)jemalloc_control() - module->start < module->size && entry &&
	       strstr((const char *)(entry + 1), "/libjemalloc");
}

/* Adds the address range of the module at `start`, and of any that follow without a gap: a module
 * that the collector is linked into is listed in several pieces. */
static void add_ranges(void *context, uint64_t start, uint64_t inode)
{
	struct dump_copy *copy = context;
	struct search search = {.address = start};
	const struct mapped_module *module = &search.module;

	(void)inode;
	while (copy->slot.ranges < SEGMENT_MAX_MODULES && search.address >= copy->last_end &&
	       lock_run(find_module, &search)) {
		struct dump_range range = {
			.start = module->start,
			.end = module->start + module->size,
			.frame_shift = module->frame_shift,
			.flags = (module->is_collector ? RANGE_OF_COLLECTOR : 0) |
				 (is_jemalloc_alone(module) ? RANGE_OF_ALLOCATOR : 0),
		};

		if (range.end <= search.address)
			return;
		search.address = copy->last_end = range.end;
		copy->slot.ranges += append(copy, &range, sizeof range);
	}
}

/* Copies the dump's text. Leaves out the per-thread lines, which can be most of a dump, and the
 * list of mappings, which follows the first empty line. */
static void add_text(struct dump_copy *copy, const char *text, size_t size)
{
	for (const char *end = text + size; text < end && !copy->is_over;) {
		if (copy->start_bytes < sizeof copy->start) {
			char letter = copy->start[copy->start_bytes++] = *text++;

			if (letter != '\n' && copy->start_bytes < sizeof copy->start)
				continue;
			copy->is_over = copy->start[0] == '\n';
			copy->is_skipping = letter != '*' && memcmp(copy->start, "  t", 3) == 0;
			if (!copy->is_skipping)
				append(copy, copy->start, copy->start_bytes);
			if (letter == '\n')
				copy->start_bytes = 0;
			continue;
		}

		const char *newline = memchr(text, '\n', (size_t)(end - text));
		const char *next = newline ? newline + 1 : end;
		if (!copy->is_skipping)
			append(copy, text, (size_t)(next - text));
		if (newline)
			copy->start_bytes = 0;
		text = next;
	}
}

static bool dump_to_file(void)
{
	long fd = raw_syscall(SYS_memfd_create, "ringprof", MFD_CLOEXEC);
	char path[64];

	if (fd < 0 || !descriptor_keep(&file, (int)fd))
		return false;
	/* Not /proc/self: this thread may have a descriptor table of its own. */
	snprintf(path, sizeof path, "/proc/thread-self/fd/%d", descriptor_get(&file));
	return jemalloc_dump(path);
}

static bool copy_file(struct dump_copy *copy)
{
	char block[BLOCK_BYTES] = "";
	long size = 1;

	for (uint64_t offset = 0; size > 0 && !copy->is_over; offset += (uint64_t)size) {
		size = raw_syscall(SYS_pread64, descriptor_get(&file), block, sizeof block, offset);
		if (size > 0)
			add_text(copy, block, (size_t)size);
	}
	return size >= 0 && copy->slot.bytes > copy->slot.ranges * sizeof(struct dump_range);
}

bool dump_publish(struct memory_section *section)
{
	size_t index = (serial + 1) % 2;
	struct dump_copy copy = {
		.slot = {.serial = serial + 1,
			 .flags = jemalloc_accumulates() ? DUMP_ACCUMULATES : 0},
		.bytes = recording.writer.dumps[index],
		.reserved_bytes = &reserved_bytes[index],
	};
	bool is_done = dump_to_file();

	if (is_done) {
		copy.slot.time_ns = kernel_wall_time_ns();
		own_mappings_list(add_ranges, &copy);
		is_done = copy_file(&copy);
	}
	descriptor_drop(&file);
	if (!is_done)
		return false;
	copy.slot.check = dump_slot_check(&copy.slot, copy.bytes);
	/* Release: the modules and the dump's bytes must be visible before the slot's header. Dying
	 * earlier leaves the other slot as the newest. */
	atomic_thread_fence(memory_order_release);
	section->dumps[index] = copy.slot;
	serial++;
	return true;
}
