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

/* A dump on its way into one slot. */
struct draft {
	struct dump_slot slot;
	uint8_t *bytes;
	uint32_t *reserved_bytes;
	uint64_t last_end;

	/* The beginning of the current line, held back until it shows what the line is. */
	char start[4];
	size_t start_bytes;
	bool is_skipping;
	bool is_over;
};

static uint64_t serial;
static uint32_t reserved_bytes[2];
/* In memory and without a name, so nothing is left behind, whatever the host's user or end. */
static struct kept_descriptor file;

void dump_begin_ring(void)
{
	serial = reserved_bytes[0] = reserved_bytes[1] = 0;
	descriptor_drop(&file); /* a fork came in mid-dump */
}

static bool append(struct draft *draft, const void *bytes, size_t size)
{
	while (draft->slot.bytes + size > *draft->reserved_bytes && !draft->is_over) {
		if (*draft->reserved_bytes < DUMP_SLOT_BYTES &&
		    writer_reserve(&recording.writer, draft->bytes + *draft->reserved_bytes,
				   RESERVE_STEP_BYTES) == 0) {
			*draft->reserved_bytes += RESERVE_STEP_BYTES;
		} else {
			draft->slot.flags |= DUMP_CUT_SHORT;
			draft->is_over = true;
		}
	}
	if (draft->is_over)
		return false;
	memcpy(draft->bytes + draft->slot.bytes, bytes, size);
	draft->slot.bytes += (uint32_t)size;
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

/* Where jemalloc is part of a larger module, its frames can't be told from the rest. */
static bool is_jemalloc_alone(const struct mapped_module *module)
{
	const struct module_entry *entry =
		module_table_entry(frame_module(module->start + module->frame_shift));

	return (uintptr_t)jemalloc_control() - module->start < module->size && entry &&
	       strstr((const char *)(entry + 1), "/libjemalloc");
}

/* A module that the collector is linked into comes in pieces, so this goes on past each end. */
static void add_ranges(void *context, uint64_t start, uint64_t inode)
{
	struct draft *draft = context;
	struct search search = {.address = start};
	const struct mapped_module *module = &search.module;

	(void)inode;
	while (draft->slot.ranges < SEGMENT_MAX_MODULES && search.address >= draft->last_end &&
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
		search.address = draft->last_end = range.end;
		draft->slot.ranges += append(draft, &range, sizeof range);
	}
}

/* Leaves out each thread's share, which can be most of a dump, and the list of mappings, which
 * follows the first empty line. */
static void add_text(struct draft *draft, const char *text, size_t size)
{
	for (const char *end = text + size; text < end && !draft->is_over;) {
		if (draft->start_bytes < sizeof draft->start) {
			char letter = draft->start[draft->start_bytes++] = *text++;

			if (letter != '\n' && draft->start_bytes < sizeof draft->start)
				continue;
			draft->is_over = draft->start[0] == '\n';
			draft->is_skipping = letter != '*' && memcmp(draft->start, "  t", 3) == 0;
			if (!draft->is_skipping)
				append(draft, draft->start, draft->start_bytes);
			if (letter == '\n')
				draft->start_bytes = 0;
			continue;
		}

		const char *newline = memchr(text, '\n', (size_t)(end - text));
		const char *next = newline ? newline + 1 : end;
		if (!draft->is_skipping)
			append(draft, text, (size_t)(next - text));
		if (newline)
			draft->start_bytes = 0;
		text = next;
	}
}

static bool dump_to_file(void)
{
	long fd = raw_syscall(SYS_memfd_create, "ringprof", MFD_CLOEXEC);
	char path[64];

	if (fd < 0 || !descriptor_keep(&file, (int)fd))
		return false;
	/* This thread may have a table of descriptors to itself. */
	snprintf(path, sizeof path, "/proc/thread-self/fd/%d", descriptor_get(&file));
	return jemalloc_dump(path);
}

static bool copy_file(struct draft *draft)
{
	char block[BLOCK_BYTES] = "";
	long size = 1;

	for (uint64_t offset = 0; size > 0 && !draft->is_over; offset += (uint64_t)size) {
		size = raw_syscall(SYS_pread64, descriptor_get(&file), block, sizeof block, offset);
		if (size > 0)
			add_text(draft, block, (size_t)size);
	}
	return size >= 0 && draft->slot.bytes > draft->slot.ranges * sizeof(struct dump_range);
}

bool dump_publish(struct memory_section *section)
{
	size_t index = (serial + 1) % 2;
	struct draft draft = {
		.slot = {.serial = serial + 1,
			 .flags = jemalloc_accumulates() ? DUMP_ACCUMULATES : 0},
		.bytes = recording.writer.dumps[index],
		.reserved_bytes = &reserved_bytes[index],
	};
	bool is_done = dump_to_file();

	if (is_done) {
		draft.slot.time_ns = kernel_wall_time_ns();
		own_mappings_list(add_ranges, &draft);
		is_done = copy_file(&draft);
	}
	descriptor_drop(&file);
	if (!is_done)
		return false;
	draft.slot.check = dump_slot_check(&draft.slot, draft.bytes);
	/* The modules and the bytes before the slot. Dying earlier leaves the other slot. */
	atomic_thread_fence(memory_order_release);
	section->dumps[index] = draft.slot;
	serial++;
	return true;
}
