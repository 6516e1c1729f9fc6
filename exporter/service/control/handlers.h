/* The commands that docs/control.md describes. */
#ifndef EXPORTER_SERVICE_CONTROL_HANDLERS_H
#define EXPORTER_SERVICE_CONTROL_HANDLERS_H

#include "exporter/model/measure.h"
#include "exporter/service/control/commands.h"
#include "shm/ring/layout.h"

#define TOP_MIN_SECONDS 0.1
#define TOP_MAX_SECONDS 60

control_handler control_status, control_top, control_set;

/* The status but for "listen", which is not yet known when the first scrape can come. */
void control_add_figures(const struct control_context *context, json_t *reply);
/* The members "id", "app" and "pid". */
json_t *control_describe_host(const struct segment_identity *identity);
/* Whether such a host has the "app", "pid" and start of an "id" that a request gives, if any. */
bool control_host_is_chosen(const json_t *request, const json_t *host);

/* What the answer to "top" calls its figures, which are seconds, bytes or objects. */
struct top_keys {
	const char *group, *self, *total;
	double unit; /* in the measure's own */
};

struct top_keys control_top_keys(const struct measure *measure);

#endif
