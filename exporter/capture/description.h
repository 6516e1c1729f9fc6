/* Modules and processes as byte strings, which are equal when they describe the same. */
#ifndef EXPORTER_CAPTURE_DESCRIPTION_H
#define EXPORTER_CAPTURE_DESCRIPTION_H

#include "exporter/capture/varint.h"
#include "exporter/model/host.h"

#define DESCRIPTION_MAX_BYTES 8192

void describe_module(struct buffer *out, const struct module *module);
/* A reference, without a descriptor and with a bias of 0. NULL when the bytes are malformed. */
struct module *module_from_description(const uint8_t *bytes, size_t size);

/* The host's default tags are described as its own. */
void describe_process(struct buffer *out, const struct host *host, uint64_t period_ns);
/* The same in parts, between which the caller appends the tags with put_bytes. */
void describe_process_but_tags(struct buffer *out, const struct segment_identity *identity,
			       uint64_t period_ns);
void describe_process_end(struct buffer *out, const struct segment_identity *identity);
bool process_from_description(const uint8_t *bytes, size_t size, struct segment_identity *identity,
			      uint64_t *period_ns);

#endif
