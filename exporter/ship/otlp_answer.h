/* What an OTLP server says in the body of its answer, which is protobuf. */
#ifndef EXPORTER_SHIP_OTLP_ANSWER_H
#define EXPORTER_SHIP_OTLP_ANSWER_H

#include <stdbool.h>
#include <stddef.h>

/* All zeros when the body is not the message that the specification asks for. */
struct otlp_answer {
	bool is_standard; /* it has a Status or a partial_success. Pyroscope sends neither */
	bool is_rejected; /* by a partial_success */
	char *message;    /* for free(); NULL when there is none */
};

struct otlp_answer otlp_answer_read(bool is_success, const void *body, size_t size);

#endif
