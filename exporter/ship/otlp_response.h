/* Decodes the protobuf body of an OTLP server's response. */
#ifndef EXPORTER_SHIP_OTLP_RESPONSE_H
#define EXPORTER_SHIP_OTLP_RESPONSE_H

#include <stdbool.h>
#include <stddef.h>

/* All zeros when the body is not the message that the specification asks for. */
struct otlp_response {
	bool is_standard; /* it has a Status or a partial_success. Pyroscope sends neither */
	bool is_rejected; /* by a partial_success */
	char *message;    /* for free(); NULL when there is none */
};

struct otlp_response otlp_response_read(bool is_success, const void *body, size_t size);

#endif
