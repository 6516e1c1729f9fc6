/* The exporter's end of the worker: sends a request, and checks what comes back. */
#ifndef EXPORTER_SYMBOLIZE_LOOKUP_H
#define EXPORTER_SYMBOLIZE_LOOKUP_H

#include "exporter/symbolize/child.h"
#include "exporter/symbolize/protocol.h"
#include "exporter/symbolize/symbolizer.h"

struct lookup {
	struct child worker;
	bool worker_is_new;                  /* it has not been asked anything yet */
	struct setting_list debug_path;      /* borrowed */
	const _Atomic uint64_t *deadline_ns; /* borrowed */
	uint32_t answer_ms;                  /* the time limit for one message */
	int64_t request_patience_ms;         /* what is left of the limit for all of them */
	char message[ANSWER_MAX_BYTES];
	struct symbol_line lines[ANSWER_MAX_LINES];
};

/* Starts the worker, unless it is running. */
int lookup_start_worker(struct lookup *lookup);

/*
 * Both stop the worker when they fail. -EPIPE: it crashed on this module, or talks nonsense.
 * -ETIMEDOUT: it hung on it. -ECANCELED: the deadline has passed. Else it could not be started.
 */
int lookup_begin(struct lookup *lookup, const struct lookup_request *request, int module_fd,
		 struct lookup_status *status);
/* Puts the next answer in lookup->lines, until the next call. */
int lookup_next(struct lookup *lookup, uint64_t *address, size_t *line_count);

#endif
