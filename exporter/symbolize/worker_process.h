/* The exporter's end of one worker process: sends it a request, and checks what comes back. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_PROCESS_H
#define EXPORTER_SYMBOLIZE_WORKER_PROCESS_H

#include "exporter/symbolize/protocol.h"
#include "exporter/symbolize/symbolizer.h"

#include <sys/types.h>

/* For one thread at a time. It can be started again after it has stopped. */
struct worker_process;

struct lookup_limits {
	uint32_t answer_ms;                  /* for each message from the process */
	const _Atomic uint64_t *deadline_ns; /* borrowed until the request ends */
};

struct lookup_answer {
	uint64_t address;
	const struct symbol_line *lines; /* valid until the next answer */
	size_t line_count;
};

/* `debug_path` is borrowed. */
struct worker_process *worker_process_new(const struct setting_list *debug_path);
void worker_process_free(struct worker_process *process);
/* Does nothing if it is running. */
int worker_process_start(struct worker_process *process);
void worker_process_stop(struct worker_process *process);
/* Any thread. 0 when it is stopped. */
pid_t worker_process_pid(const struct worker_process *process);
/* Between requests: whether it has exited, as it does when idle, and has yet to be stopped. */
bool worker_process_has_exited(const struct worker_process *process);

/*
 * Sends the request, and waits until the module is open. Then call worker_process_next_answer once
 * for each address. Both stop the process when they fail:
 *
 *   -EPIPE      it crashed on this module, or sent a malformed message
 *   -ETIMEDOUT  it hung on this module
 *   -ECANCELED  the deadline has passed
 *   others      it could not be started
 */
int worker_process_request(struct worker_process *process, const struct lookup_request *request,
			   int module_fd, struct lookup_limits limits,
			   struct lookup_status *status);
int worker_process_next_answer(struct worker_process *process, struct lookup_answer *answer);

#endif
