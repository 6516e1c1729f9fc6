/* A folder of real rings, whose events go to a window, and ways to look into that. */
#ifndef TESTS_UNIT_PIPELINE_FIXTURE_H
#define TESTS_UNIT_PIPELINE_FIXTURE_H

#include "exporter/model/window.h"
#include "exporter/source/rings/ring_folder.h"
#include "shm/base/clock.h"
#include "shm/ring/writer.h"

#include <criterion/criterion.h>
#include <limits.h>

#define MS NS_PER_MS
#define PERIOD_NS (10 * MS)

struct fixture {
	char path[64];
	int fd;
	struct ring_folder *rings;
	struct window *window;
};

extern struct fixture fixture;
/* Adds events to fixture.window. */
extern const struct sink fixture_sink;

void fixture_init(void);
void fixture_fini(void);
/* A path in the folder, valid until the next call. */
const char *fixture_path(const char *name);
void fixture_write_file(const char *name, const void *bytes, size_t size);
/* Reads everything into fixture.window, as at the close of a window. */
void fixture_complete(void);
/* As if an exporter had died just after a checkpoint, and another taken over. */
void fixture_restart(void);

/* With a new id, in no PID namespace, so that the exporter reads no clock for it. */
struct segment_identity identity_of(const char *app, uint32_t pid);
/* With one lane of 32 KiB, and if it records the heap alone, room for dumps. */
struct segment_writer ring_create(const struct segment_identity *identity);
const char *ring_path(const struct segment_identity *identity);
/* A sample with one frame, outside any module. */
void ring_add(struct segment_writer *writer, uint64_t weight, uint8_t flags);

/* The weight of the window's samples whose leaf is this marker. */
uint64_t marker_weight(const struct window *window, enum marker marker);
/* "a=1,b=2", valid until the next call. */
const char *labels_text(const struct label_table *table, uint32_t id);

#endif
