/*
 * Reads from a wall sample's stack which function of the program waited, and for what. All waits
 * end in the same few functions of libc, so the leaf says neither.
 */
#ifndef EXPORTER_MODEL_WAIT_SITE_H
#define EXPORTER_MODEL_WAIT_SITE_H

#include "exporter/model/function_names.h"

enum wait_kind {
	WAIT_OTHER,
	WAIT_LOCK,
	WAIT_GIL,
	WAIT_GVL,
	WAIT_CONDITION,
	WAIT_EMPTY_QUEUE,
	WAIT_FULL_QUEUE,
	WAIT_THREAD,
	WAIT_PROCESS,
	WAIT_SIGNAL,
	WAIT_SLEEP,
	WAIT_EVENTS,
	WAIT_POLL,
	WAIT_CONNECTION,
	WAIT_IO,
	WAIT_DISK,
	WAIT_KIND_COUNT,
};

/* A word or two, to follow "waits for". "" for WAIT_OTHER. */
const char *wait_kind_name(enum wait_kind kind);

/* Positions are indexes into the sample's stack, which is leaf first. */
struct wait_site {
	enum wait_kind kind; /* means something only if the thread was blocked */
	/* The innermost function of the program. Failing that, one of the runtime, or a marker. */
	uint32_t function;
	uint32_t call; /* what that function called in order to wait; or `function` again */
	/* How many functions on the stack are neither libc's nor the runtime's. */
	uint32_t program_depth;
	uint32_t outermost; /* the last of those, or `function` */
	bool is_whole;      /* no marker stands for a part of the stack */
	bool is_in_task;    /* a pool of the runtime has given the thread a task */
	bool is_page_fault; /* if the thread was blocked, it was not in a system call */
};

struct frame_facts {
	bool is_known;
	uint8_t origin; /* enum code_origin */
	uint8_t kind;   /* enum wait_kind: what its name says that it waits for */
};

/* Set `names`, which is borrowed, and zero the rest. */
struct wait_sites {
	const struct function_names *names;
	uint32_t sample;                 /* the one that was last looked up */
	struct function_ids stack;       /* of that sample */
	ARRAY(struct frame_facts) facts; /* by function */
};

void wait_sites_fini(struct wait_sites *sites);
struct wait_site wait_sites_find(struct wait_sites *sites, uint32_t sample);
/* The function at this position of the last sample's stack. */
const struct named_function *wait_sites_function(const struct wait_sites *sites, size_t position);

#endif
