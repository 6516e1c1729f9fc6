/* Applies the user's stack rules (docs/rules.md) to one frame, or to one set of tags. */
#ifndef EXPORTER_SYMBOLIZE_RULES_RULES_H
#define EXPORTER_SYMBOLIZE_RULES_RULES_H

#include "exporter/model/label_table.h"
#include "shm/settings/settings.h"

struct rules;

/* What the rules that match a frame do to it. */
struct frame_actions {
	bool dropped;
	bool cuts_callees; /* whatever it called is left out */
	bool cuts_callers; /* whatever called it is left out */
	/* For free(); NULL when not renamed. The old system name, file and line must go too. */
	char *new_name;
};

/* NULL when the settings hold no rules. Any thread may use the result. */
struct rules *rules_new(const struct settings *settings);
/* An empty set, for a caller that needs a stack_rewriter even when the user has no rules. */
struct rules *rules_new_empty(void);
void rules_free(struct rules *rules);

/* `file` and `module` are paths, or "". */
struct frame_actions rules_match_frame(const struct rules *rules, const char *function,
				       const char *file, const char *module);
/* Appends `tags` (shm/ring/tag_bytes.h) to `out`, as the rules change them. Of two entries with one
 * key the later wins, so renamed ones come last. A span or a thread's name is matched by the keys
 * of the labels that it would become. If a rule matches, it is dropped, or renamed and turned into
 * a text entry. */
void rules_rewrite_tags(const struct rules *rules, const uint8_t *tags, size_t size,
			struct buffer *out);

#endif
