/*
 * Checks a POSIX extended regular expression, as glibc reads it in the C locale, and translates it
 * for PCRE2. The host checks rules too and may load only libc, so this compiles nothing: it needs
 * little memory for any input, and PCRE2 can compile every expression that it accepts.
 *
 * Besides syntax, the translation gives exporter/symbolize/rules/pattern.c what it needs to match
 * as POSIX does. A callout, (?C), follows each place where two ways of matching can meet. Counted
 * groups are written out, so that each copy has callouts of its own. Groups 1 to 9 are named g1 to
 * g9, and their copies share the name. The callout RULE_END_CALLOUT comes last.
 */
#ifndef SHM_SETTINGS_RULE_EXPRESSION_H
#define SHM_SETTINGS_RULE_EXPRESSION_H

#include "shm/base/error.h"

#include <stddef.h>

#define RULE_MAX_GROUPS 9
#define RULE_END_CALLOUT 1

struct rule_expression {
	char *text; /* for free() */
	size_t group_count;
};

int rule_expression_translate(const char *posix, struct rule_expression *out, struct error *error);

#endif
