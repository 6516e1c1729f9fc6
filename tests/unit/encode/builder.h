/* Builds the profile under test from short descriptions. */
#ifndef TESTS_UNIT_ENCODE_BUILDER_H
#define TESTS_UNIT_ENCODE_BUILDER_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each test runs in a process of its own. */
extern struct profile *profile;

/* A suite's .init and .fini. */
void builder_set_up(void);
void builder_tear_down(void);

/* One location whose functions are inlined into each other, the innermost first. */
uint32_t make_location(uint32_t mapping, uint64_t address, const char *const *names);
/* A stack of these functions, leaf first. */
uint32_t make_stack(const char *const *names);
/* A label set from alternating keys and values. */
uint32_t make_labels(const char *const *words);
void add_weight(uint32_t stack, uint32_t labels, uint64_t weight);
/* `prefix` and `number`, padded to `size` bytes. The caller frees it. */
char *make_long_name(const char *prefix, size_t number, size_t size);

struct buffer gunzip(const uint8_t *bytes, size_t size);

#endif
