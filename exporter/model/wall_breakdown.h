/*
 * Divides a profile's wall time by what the threads were doing, and by the program's function that
 * they were in. Blocked time is split into waits that hold up work and idle ones (docs/wall.md).
 */
#ifndef EXPORTER_MODEL_WALL_BREAKDOWN_H
#define EXPORTER_MODEL_WALL_BREAKDOWN_H

#include "exporter/model/wait_site.h"

enum wall_part {
	WALL_RUNNING,
	WALL_RUNNABLE,
	WALL_BLOCKED,
	WALL_UNKNOWN,
	WALL_IDLE,
	WALL_PART_COUNT,
};

/* Functions are ids in the function_names. Outside a wait, `call` is `function` and `kind` is 0. */
struct wall_row_key {
	uint32_t part; /* enum wall_part */
	uint32_t function;
	uint32_t call;
	uint32_t kind; /* enum wait_kind */
};

struct wall_row {
	struct wall_row_key key;
	uint64_t time_ns;
	uint32_t threads; /* 0 when unknown */
};

struct wall_breakdown {
	uint64_t parts_ns[WALL_PART_COUNT];
	ARRAY(struct wall_row) rows; /* the longest first */
	uint64_t *blocked_ns;        /* by sample: its time in WALL_BLOCKED */
};

void wall_breakdown_init(struct wall_breakdown *breakdown, struct wait_sites *sites);
void wall_breakdown_fini(struct wall_breakdown *breakdown);

#endif
