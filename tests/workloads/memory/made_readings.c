/*
 * made-readings FILE AGE_MS killed|exited: writes the capture of a process that ends with 240 MiB
 * on its heap. Its other figures are AGE_MS older, or newer if that is negative: 100 MiB allocated,
 * 104 MiB resident, and 106 MiB used of a limit of 256 MiB.
 */
#include "exporter/sink/capture_writer.h"
#include "shm/base/clock.h"
#include "shm/memory/reading.h"

#include <stdlib.h>
#include <string.h>

#define MIB (UINT64_C(1) << 20)
#define END_NS (1700000000 * NS_PER_SECOND)

int main(int argc, char **argv)
{
	struct segment_identity identity = {.id = {1}, .pid = 42, .app = "made"};
	struct memory_reading reading = {0};
	struct memory_figures *groups = reading.groups;
	struct capture_writer writer = {0};
	struct host host = {1, &identity, .modules = &(struct module_table){}};

	if (argc != 4)
		return 2;
	for (unsigned group = 0; group < MEMORY_GROUP_COUNT; group++)
		groups[group].time_ns = END_NS - strtoull(argv[2], NULL, 10) * NS_PER_MS;
	groups[MEMORY_HEAP].time_ns = END_NS;
	figures_set(&groups[MEMORY_HEAP], HEAP_FIGURE_INUSE_BYTES, 240 * MIB);
	figures_set(&groups[MEMORY_ALLOCATOR], ALLOCATOR_ALLOCATED, 100 * MIB);
	figures_set(&groups[MEMORY_PROCESS], PROCESS_RSS, 104 * MIB);
	figures_set(&groups[MEMORY_CGROUP], CGROUP_USAGE, 106 * MIB);
	figures_set(&groups[MEMORY_CGROUP], CGROUP_LIMIT, 256 * MIB);

	struct event figures = {EVENT_MEMORY_FIGURES, .host = &host,
				.time_ns = reading_time_ns(&reading), .figures = &reading};
	struct event end = {
		EVENT_HOST_ENDED, .host = &host, .time_ns = END_NS, .lane = LANE_UNNUMBERED,
		.ended.how = strcmp(argv[3], "killed") == 0 ? ENDING_KILLED : ENDING_EXITED};
	capture_writer_create(&writer, argv[1], 0666);
	sinks_emit(ONLY_SINK(&writer.sink), &figures);
	sinks_emit(ONLY_SINK(&writer.sink), &end);
	return capture_writer_finish(&writer) < 0;
}
