/*
 * scripted-host FOLDER APP: writes a ring by hand, so that a test knows its exact contents. Every
 * sample weighs 1 ms. It does what each line of its input says, and then prints "ok":
 *   write N      N samples in scripted_work, at an address that no earlier line used
 *   drop N       N samples that the writer refuses, and counts
 *   publish PATH a module entry, which makes the exporter open that file at its next poll
 *   spawn N      N more rings, one after another, each with one sample and then ended
 *   stop         what ringprof_stop does to the ring
 */
#include "shm/base/clock.h"
#include "shm/ring/writer.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct ring {
	struct segment_writer writer;
	uint32_t modules;
	uint32_t module_bytes;
};

static const char *folder;
static const char *app;
static char own_path[MODULE_PATH_BYTES];
static volatile int sink;

static __attribute__((noinline)) void scripted_work(void)
{
#pragma GCC unroll 64
	for (int i = 0; i < 64; i++)
		sink = i;
}

static int take_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
	(void)size;
	*(uint64_t *)bias = info->dlpi_addr;
	return 1;
}

static void publish(struct ring *ring, const char *path, uint64_t bias)
{
	struct {
		struct module_entry entry;
		char path[MODULE_PATH_BYTES];
	} module;
	struct stat file;

	if (stat(path, &file) < 0)
		abort();
	module.entry = (struct module_entry){
		.start = bias,
		.end = bias + (UINT64_C(1) << 24),
		.bias = bias,
		.file_bytes = (uint64_t)file.st_size,
		.file_mtime_ns = (uint64_t)file.st_mtim.tv_sec * NS_PER_SECOND +
				 (uint64_t)file.st_mtim.tv_nsec,
		.path_bytes = (uint16_t)snprintf(module.path, sizeof module.path, "%s", path),
	};
	if (writer_publish_module(&ring->writer, ++ring->modules, ring->module_bytes,
				  &module.entry))
		abort();
	ring->module_bytes += (sizeof module.entry + module.entry.path_bytes + 7) & ~7U;
}

static void ring_open(struct ring *ring, uint32_t pid)
{
	struct segment_identity identity = {.pid = pid, .max_depth = 1};
	struct writer_config config = {
		.folder = folder,
		.identity = &identity,
		.period_ns = NS_PER_MS,
		.lane_bytes = WRITER_LANE_BYTES,
		.lane_capacity = WRITER_FIRST_LANES,
		.lanes = WRITER_FIRST_LANES,
	};
	uint64_t bias = 0;

	*ring = (struct ring){0};
	snprintf(identity.app, sizeof identity.app, "%s", app);
	if (getrandom(identity.id, sizeof identity.id, 0) < 0 ||
	    writer_create(&ring->writer, &config) < 0)
		abort();
	dl_iterate_phdr(take_bias, &bias);
	publish(ring, own_path, bias);
}

static void write_samples(struct ring *ring, unsigned long count, unsigned offset)
{
	static uint32_t rotation;
	uint64_t frame = frame_make(1, (uintptr_t)scripted_work + offset % 256);
	struct writer_record record = {
		.type = RECORD_CPU, .frame_count = 1, .weight = NS_PER_MS, .frames = &frame};

	while (count--)
		if (writer_append(&ring->writer, &record, &rotation) < 0)
			abort();
}

static void drop_samples(struct ring *ring, unsigned long count)
{
	struct writer_record too_deep = {
		.type = RECORD_CPU, .frame_count = SEGMENT_MAX_DEPTH + 1, .weight = NS_PER_MS};
	uint32_t rotation = 0;

	while (count--)
		if (writer_append(&ring->writer, &too_deep, &rotation) == 0)
			abort();
}

static void spawn(unsigned long count)
{
	while (count--) {
		struct ring ring;

		ring_open(&ring, (uint32_t)count + (1U << 30));
		write_samples(&ring, 1, 0);
		writer_close(&ring.writer);
	}
}

int main(int argc, char **argv)
{
	char line[MODULE_PATH_BYTES];
	struct ring ring;

	if (argc != 3 || readlink("/proc/self/exe", own_path, sizeof own_path - 1) < 0)
		return 2;
	folder = argv[1];
	app = argv[2];
	scripted_work();
	ring_open(&ring, (uint32_t)getpid());

	for (unsigned number = 1; fgets(line, sizeof line, stdin); number++) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, "write ", 6) == 0)
			write_samples(&ring, strtoul(line + 6, NULL, 10), number);
		else if (strncmp(line, "drop ", 5) == 0)
			drop_samples(&ring, strtoul(line + 5, NULL, 10));
		else if (strncmp(line, "publish ", 8) == 0)
			publish(&ring, line + 8, 0);
		else if (strncmp(line, "spawn ", 6) == 0)
			spawn(strtoul(line + 6, NULL, 10));
		else if (strcmp(line, "stop") == 0)
			ring.writer.header->status.state = SEGMENT_STOPPED;
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
