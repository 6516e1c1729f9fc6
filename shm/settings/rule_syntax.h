/*
 * Parses the text of one stack rule (docs/rules.md). It is part of the settings so that a wrong
 * rule is refused before anything starts.
 */
#ifndef SHM_SETTINGS_RULE_SYNTAX_H
#define SHM_SETTINGS_RULE_SYNTAX_H

#include "shm/settings/rule_expression.h"

#define RULE_MAX_BYTES 1024

enum rule_action {
	RULE_DROP,
	RULE_RENAME,
	RULE_CUT_CALLEES,
	RULE_CUT_CALLERS,
	RULE_DROP_TAG,
	RULE_RENAME_TAG,
};

/* What the pattern is matched against. */
enum rule_subject {
	RULE_FUNCTION,
	RULE_FILE,
	RULE_MODULE,
	RULE_TAG_KEY,
};

struct stack_rule {
	enum rule_action action;
	enum rule_subject subject;
	struct rule_expression pattern;    /* each * of a plain pattern is a group */
	char new_name[RULE_MAX_BYTES + 1]; /* $1 to $9 stand for groups, $$ for $ */
};

/* `text` is one line without its comment. After success, call stack_rule_fini. */
int stack_rule_parse(const char *text, struct stack_rule *rule, struct error *error);
void stack_rule_fini(struct stack_rule *rule);

#endif
