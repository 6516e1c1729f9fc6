/* The user's stack rules (docs/rules.md), and what they make of one frame or one set of tags. */
#ifndef EXPORTER_SYMBOLIZE_RULES_RULES_H
#define EXPORTER_SYMBOLIZE_RULES_RULES_H

#include "exporter/model/label_table.h"
#include "shm/settings/settings.h"

struct rules;

struct frame_verdict {
	bool dropped;
	bool cuts_callees; /* whatever it called is left out */
	bool cuts_callers; /* whatever called it is left out */
	/* For free(); NULL when not renamed. The old system name, file and line must go too. */
	char *new_name;
};

/* NULL when the settings hold no rules. Any thread may use the result. */
struct rules *rules_new(const struct settings *settings);
/* None, for where a rewriter is needed all the same. */
struct rules *rules_new_empty(void);
void rules_free(struct rules *rules);

/* `file` and `module` are paths, or "". */
struct frame_verdict rules_judge_frame(const struct rules *rules, const char *function,
				       const char *file, const char *module);
/* Appends what becomes of `tags` (shm/ring/tag_bytes.h). Of two entries with one key the later
 * wins, so renamed ones come last. A span or a thread's name is judged under the keys of its
 * labels, and is left out, or becomes a text entry, if a rule matches. */
void rules_rewrite_tags(const struct rules *rules, const uint8_t *tags, size_t size,
			struct label_buffer *out);

#endif
