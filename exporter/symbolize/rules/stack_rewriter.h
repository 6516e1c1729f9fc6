/*
 * Applies rules to the stacks of one profile. The locations that it replaces stay in the profile's
 * tables, where no sample refers to them, so no encoder writes them.
 */
#ifndef EXPORTER_SYMBOLIZE_RULES_STACK_REWRITER_H
#define EXPORTER_SYMBOLIZE_RULES_STACK_REWRITER_H

#include "exporter/model/profile.h"
#include "exporter/symbolize/rules/rules.h"

/* Stands for a stack of which the rules left nothing. */
#define RULES_DROPPED_NAME "[dropped]"
/* A capture stores this in `system_name`, to mark a function that a rule renamed or dropped while
 * recording. At replay, the rewriter merges or removes those frames. */
#define RULES_APPLIED_MARK "[rule]"

struct stack_rewriter;

/* Both are borrowed. Returns NULL when `rules` is NULL. */
struct stack_rewriter *stack_rewriter_new(const struct rules *rules, struct profile *profile);
void stack_rewriter_free(struct stack_rewriter *rewriter);

/* Rewrites `locations`, leaf first, in place. Returns how many are left: at least one. */
size_t stack_rewriter_apply(struct stack_rewriter *rewriter, uint32_t *locations, size_t count);

#endif
