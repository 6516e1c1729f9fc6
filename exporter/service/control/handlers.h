/* The handlers of the commands in docs/control.md, and the helpers that they share. */
#ifndef EXPORTER_SERVICE_CONTROL_HANDLERS_H
#define EXPORTER_SERVICE_CONTROL_HANDLERS_H

#include "exporter/model/measure.h"
#include "exporter/service/control/commands.h"
#include "shm/ring/layout.h"

#define TOP_MIN_SECONDS 0.1
#define TOP_MAX_SECONDS 60

control_handler control_status, control_top, control_set;

/* What a type's profiles hold in all, [lost] and [unsampled] included. For a type that weighs
 * time, the count is only of the samples that were read. */
struct profile_values control_tally_total(enum profile_type type, const struct tally *tally);
/* The lost CPU samples that were written, but overwritten before the exporter read them. */
struct profile_values control_overwritten(const struct status_view *view);

/* Returns a new object with the members "id", "app" and "pid". */
json_t *control_describe_host(const struct segment_identity *identity);

/* Whether the host matches the request's "app", "pid" and "id", each of which is optional. A prefix
 * of the id is enough. */
bool control_host_is_chosen(const json_t *request, const struct segment_identity *identity);

/* -ENOENT when none of the hosts in a pulled profile records what is to be measured. */
int control_check_recorded(const struct profile *profile, const struct measure *measure,
			   struct error *error);

/* The JSON keys of the figures in a reply to "top". They are in seconds, bytes or objects. */
struct top_keys {
	char group[64];
	const char *self, *total;
	double unit; /* divide the measure's values by this to get the figures */
};

struct top_keys control_top_keys(const struct measure *measure);

#endif
