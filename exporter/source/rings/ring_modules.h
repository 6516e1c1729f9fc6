/*
 * Finds the file behind each of a ring's module numbers. Where we may not open a host's files, as
 * in a sidecar, the host passes them over a socket. Draining can't wait for that, so a module that
 * a frame names first gets a placeholder, whose file is filled in later.
 */
#ifndef EXPORTER_SOURCE_RINGS_RING_MODULES_H
#define EXPORTER_SOURCE_RINGS_RING_MODULES_H

#include "exporter/source/modules/module_files.h"
#include "exporter/source/rings/ring.h"

struct ring_modules {
	const struct ring *ring;
	struct module_files *files;
	struct module_table table;
	bool is_confined; /* we may not inspect its process, nor open the files that it names */
	uint32_t loaded_count; /* all numbers below this are in `table` */
	struct held_files held;
	uint64_t held_at_cpu_ns; /* the host's CPU time when `held` was last up to date */

	bool has_passed_files;
	bool is_asked;
	bool may_have_placeholders;
	uint64_t next_ask_ns; /* CLOCK_MONOTONIC */
	uint64_t ask_pause_ns;
};

/* Decides how far the host is trusted, so call it before anything inspects the process. `modules`
 * must then stay in place. */
void ring_modules_init(struct ring_modules *modules, struct ring *ring, struct module_files *files);
/* For a second reader of the same ring: gives it the same files, and no more rights. */
void ring_modules_share(struct ring_modules *modules, const struct ring_modules *original);
void ring_modules_fini(struct ring_modules *modules);

/* Opens the files of new modules, before they can be deleted. */
int ring_modules_load_new(struct ring_modules *modules);
/* Holds on to the files that the process has mapped, if it has used CPU time since the last call.
 */
void ring_modules_hold_mapped(struct ring_modules *modules, uint64_t cpu_ns, bool is_new_ring);
/* Opens the process's perf map, if frames need one and it exists by now. */
void ring_modules_find_perf_map(struct ring_modules *modules);

/* Asks a sidecar's host for the files that are missing, if that is due. */
void ring_modules_ask(struct ring_modules *modules);
/* Takes `fd`, which `uid` has passed for this module number. Number 0 is the perf map. */
void ring_modules_take_file(struct ring_modules *modules, uid_t uid, uint32_t number, int fd);
/* The host has answered ring_modules_ask, or never will. */
void ring_modules_end_answer(struct ring_modules *modules);

#endif
