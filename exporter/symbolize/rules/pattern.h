/* Matches a rule's pattern with POSIX's semantics, in bounded time and memory. */
#ifndef EXPORTER_SYMBOLIZE_RULES_PATTERN_H
#define EXPORTER_SYMBOLIZE_RULES_PATTERN_H

#include "shm/settings/rule_expression.h"

#define PATTERN_MAX_STEPS 10000000
#define PATTERN_MAX_MIB 32

enum pattern_result {
	PATTERN_DIFFERS,
	PATTERN_MATCHES,
	PATTERN_UNDECIDED, /* a limit was reached */
};

/* Offsets in the subject, by group from 1, and the whole match at 0. An unused group is empty. */
struct pattern_groups {
	struct pattern_span {
		size_t start;
		size_t end;
	} spans[RULE_MAX_GROUPS + 1];
};

struct pattern *pattern_new(const struct rule_expression *expression);
void pattern_free(struct pattern *pattern);

/* Any thread. `groups` may be NULL; otherwise it gets the longest of the leftmost matches. */
enum pattern_result pattern_match(const struct pattern *pattern, const char *subject,
				  struct pattern_groups *groups);

#endif
