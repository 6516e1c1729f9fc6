/*
 * Tags that belong to a fiber. Nothing is swapped when fibers switch: a sample looks them up by the
 * fiber whose stack it shows, so the two can't disagree.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_FIBER_TAGS_H
#define COLLECTOR_BINDINGS_RUBY_FIBER_TAGS_H

#include "collector/bindings/ruby/vm.h"

/* Defines the classes Tags and SpanTags under `module`. */
void fiber_tags_define(VALUE module);
void fiber_tags_after_fork(void);
/* Returns the tags as a Hash, leaving out those with an empty value. */
VALUE fiber_tags_to_hash(const struct ringprof_saved_tags *tags);

/* Safe in a handler. Adds the tags of `fiber` to those of the sample. */
void fiber_tags_add(struct interpreter_sample *sample, const struct vm_fiber *fiber);

#endif
