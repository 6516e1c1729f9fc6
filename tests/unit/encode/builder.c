#include "tests/unit/encode/builder.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#define MAX_ITEMS 512
#define STEP_BYTES 65536

struct profile *profile;

void builder_set_up(void)
{
	profile = profile_new();
	profile->start_ns = 1700000000 * NS_PER_SECOND + 123456789;
	profile->duration_ns = 10 * NS_PER_SECOND;
	profile->period = 10 * NS_PER_MS;
}

void builder_tear_down(void)
{
	profile_free(profile);
}

uint32_t make_location(uint32_t mapping, uint64_t address, const char *const *names)
{
	struct profile_line lines[MAX_ITEMS];
	uint32_t count = 0;

	for (; names[count]; count++) {
		struct profile_function function = {
			.name = profile_add_string(profile, names[count]),
			.file = profile_add_string(profile, "source.c"),
		};

		lines[count] =
			(struct profile_line){profile_add_function(profile, &function), 10 + count};
	}
	return profile_add_location(profile, mapping, address, lines, count);
}

uint32_t make_stack(const char *const *names)
{
	uint32_t locations[MAX_ITEMS];
	size_t count = 0;

	for (; names[count]; count++)
		locations[count] = profile_add_marker(profile, names[count]);
	return profile_add_stack(profile, locations, count);
}

uint32_t make_labels(const char *const *words)
{
	struct profile_label labels[MAX_ITEMS];
	size_t count = 0;

	for (; words[2 * count]; count++) {
		labels[count].key = profile_add_string(profile, words[2 * count]);
		labels[count].value = profile_add_string(profile, words[2 * count + 1]);
	}
	return profile_add_label_set(profile, labels, count);
}

void add_weight(uint32_t stack, uint32_t labels, uint64_t weight)
{
	profile_add_sample(profile, PROFILE_CPU, stack, labels, (struct profile_values){1, weight});
}

char *make_long_name(const char *prefix, size_t number, size_t size)
{
	char *name = memory_zeroed(size + 1, 1);
	size_t length = (size_t)snprintf(name, size, "%s%zu", prefix, number);

	memset(name + length, 'x', size - length);
	return name;
}

struct buffer gunzip(const uint8_t *bytes, size_t size)
{
	struct buffer plain = {0};
	z_stream stream = {.next_in = (uint8_t *)bytes, .avail_in = (uInt)size};
	int status = inflateInit2(&stream, MAX_WBITS + 16);

	while (status == Z_OK) {
		stream.next_out = buffer_extend(&plain, STEP_BYTES);
		stream.avail_out = STEP_BYTES;
		status = inflate(&stream, Z_NO_FLUSH);
		plain.size -= stream.avail_out;
	}
	inflateEnd(&stream);
	cr_assert(status == Z_STREAM_END && stream.avail_in == 0);
	return plain;
}
