/* Divides the requests of one route into the slowest and the usual ones, for `ringprof diff`. */
#ifndef TOOLS_LIB_SLOWEST_REQUESTS_H
#define TOOLS_LIB_SLOWEST_REQUESTS_H

#include "exporter/replay/replay.h"

/* The value of --slowest. All zeros when it is not given. */
struct slowest_share {
	double percent;
	uint64_t count;
};

/* A `parse` of struct command_option. */
int slowest_share_parse(void *field, const char *name, char *value, struct error *error);

struct request_group {
	struct replay_filter filter; /* that chooses its samples */
	/* The requests that those samples stand for. Of quick requests only the few that held a
	 * sample are recorded, and of a flood only some, so this is then an estimate. */
	double count;
	bool is_estimated;
	bool records_wall;  /* the process of one of them does */
	double duration_ns; /* these two are totals */
	double waiting_ns;
};

struct request_groups {
	char *route; /* NULL if the filter named the routes */
	struct request_group usual, slowest;
};

/* The plan's filter chooses the requests. If it names no route, that of the slowest request is
 * taken. Its `slower_ns`, or else `share`, says which are the slowest. Returns false after a
 * message. */
bool request_groups_find(struct request_groups *groups, const struct replay_plan *plan,
			 struct slowest_share share);
void request_groups_fini(struct request_groups *groups);
void request_groups_print(const struct request_groups *groups);

#endif
