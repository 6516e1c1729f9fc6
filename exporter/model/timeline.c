#include "exporter/model/timeline.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <sys/param.h>

/* An outlier lies further from the timeline than both a day and this many times its length. */
#define OUTLIER_GAP_NS (86400 * NS_PER_SECOND)
#define OUTLIER_GAP_PER_LENGTH 64

struct timeline *timeline_new(void)
{
	return MEMORY_NEW(timeline, .bucket_ns = NS_PER_MS, .first_ns = UINT64_MAX);
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	interner_fini(&timeline->threads);
	interner_fini(&timeline->cells);
	free(timeline->values);
	free(timeline);
}

const struct timeline_key *timeline_cell(const struct timeline *timeline, uint32_t id)
{
	return interner_key(&timeline->cells, id, NULL);
}

struct timeline_thread timeline_thread(const struct timeline *timeline, uint32_t id)
{
	return *(const struct timeline_thread *)interner_key(&timeline->threads, id, NULL);
}

uint32_t timeline_bucket_count(const struct timeline *timeline)
{
	if (timeline->cells.count == 0)
		return 0;
	return (uint32_t)((timeline->last_ns - timeline->first_ns) / timeline->bucket_ns) + 1;
}

static void add_cell(struct timeline *timeline, struct timeline_key key,
		     struct profile_values values)
{
	uint32_t id;

	key.start_ns -= key.start_ns % timeline->bucket_ns;
	if (timeline->cells.count < TIMELINE_MAX_CELLS)
		id = interner_add(&timeline->cells, &key, sizeof key);
	else if (!interner_find(&timeline->cells, &key, sizeof key, &id))
		return;
	timeline->first_ns = MIN(timeline->first_ns, key.start_ns);
	timeline->last_ns = MAX(timeline->last_ns, key.start_ns);
	timeline->values = memory_reserve(timeline->values, &timeline->values_capacity,
					  timeline->cells.count, sizeof *timeline->values);
	profile_values_add(&timeline->values[id], values);
}

/* Does not free the old cells: the caller does. */
static void clear_cells(struct timeline *timeline, uint64_t bucket_ns)
{
	timeline->bucket_ns = bucket_ns;
	timeline->first_ns = UINT64_MAX;
	timeline->last_ns = 0;
	timeline->cells = (struct interner){0};
	timeline->values = NULL;
	timeline->values_capacity = 0;
}

static void coarsen(struct timeline *timeline, uint64_t bucket_ns)
{
	struct timeline old = *timeline;

	clear_cells(timeline, bucket_ns);
	for (uint32_t id = 0; id < old.cells.count; id++)
		add_cell(timeline, *timeline_cell(&old, id), old.values[id]);
	interner_fini(&old.cells);
	free(old.values);
}

static void make_room(struct timeline *timeline, uint64_t since_ns, uint64_t time_ns,
		      uint64_t max_buckets)
{
	uint64_t first_ns = MIN(timeline->first_ns, since_ns);
	uint64_t last_ns = MAX(timeline->last_ns, time_ns);
	uint64_t bucket_ns = timeline->bucket_ns;

	while (last_ns / bucket_ns - first_ns / bucket_ns >= max_buckets)
		bucket_ns *= 2;
	if (bucket_ns != timeline->bucket_ns)
		coarsen(timeline, bucket_ns);
	while (timeline->cells.count == TIMELINE_MAX_CELLS &&
	       timeline_bucket_count(timeline) >= 2 * TIMELINE_MIN_BUCKETS)
		coarsen(timeline, 2 * timeline->bucket_ns);
}

static uint32_t add_thread(struct timeline *timeline, struct timeline_thread thread)
{
	uint32_t id;

	if (interner_find(&timeline->threads, &thread, sizeof thread, &id))
		return id;
	if (timeline->threads.count >= TIMELINE_MAX_THREADS)
		thread = (struct timeline_thread){0};
	return interner_add(&timeline->threads, &thread, sizeof thread);
}

static void add_event(struct timeline *timeline, const struct timeline_event *event)
{
	struct timeline_thread thread = event->thread;

	if (!thread.pid || thread.pid != timeline->last_thread.pid ||
	    thread.tid != timeline->last_thread.tid) {
		timeline->last_thread = thread;
		timeline->last_thread_id = add_thread(timeline, thread);
	}
	make_room(timeline, event->time_ns, event->time_ns, TIMELINE_MAX_BUCKETS);
	add_cell(timeline,
		 (struct timeline_key){event->time_ns, event->sample, timeline->last_thread_id},
		 event->values);
}

static bool is_far(uint64_t first_ns, uint64_t last_ns, uint64_t time_ns)
{
	uint64_t gap_ns = MAX(first_ns, time_ns) - MIN(last_ns, time_ns);

	return (time_ns < first_ns || time_ns > last_ns) && gap_ns > OUTLIER_GAP_NS &&
	       gap_ns / OUTLIER_GAP_PER_LENGTH > last_ns - first_ns;
}

/* Whether the outliers near the newest one outnumber the cells, so that the cells are the mistake.
 */
static bool outliers_outnumber_cells(const struct timeline *timeline)
{
	uint64_t time_ns = timeline->outliers[timeline->outlier_count - 1].time_ns;
	uint32_t near_count = 0;

	for (uint32_t i = 0; i < timeline->outlier_count; i++)
		near_count += !is_far(time_ns, time_ns, timeline->outliers[i].time_ns);
	return near_count > timeline->cells.count;
}

/* Replaces the cells with the outliers, for when the first timestamp was the wrong one. It changes
 * the buckets' width, because that is how the run's journal detects that the cells have started
 * over. */
static void start_over(struct timeline *timeline)
{
	uint64_t time_ns = timeline->outliers[timeline->outlier_count - 1].time_ns;

	interner_fini(&timeline->cells);
	free(timeline->values);
	clear_cells(timeline, 2 * timeline->bucket_ns);
	for (uint32_t i = 0; i < timeline->outlier_count; i++)
		if (!is_far(time_ns, time_ns, timeline->outliers[i].time_ns))
			add_event(timeline, &timeline->outliers[i]);
	timeline->outlier_count = 0;
}

static void add_outlier(struct timeline *timeline, const struct timeline_event *event)
{
	timeline->outliers[timeline->outlier_count++] = *event;
	if (outliers_outnumber_cells(timeline)) {
		start_over(timeline);
	} else if (timeline->outlier_count == TIMELINE_MAX_OUTLIERS) {
		for (uint32_t i = 0; i < TIMELINE_MAX_OUTLIERS; i++)
			add_event(timeline, &timeline->outliers[i]);
		timeline->outlier_count = 0;
	}
}

void timeline_add(struct timeline *timeline, uint32_t sample, struct timeline_thread thread,
		  uint64_t time_ns, struct profile_values values)
{
	struct timeline_event event = {time_ns, sample, thread, values};

	if (time_ns == 0)
		return;
	if (timeline->cells.count && is_far(timeline->first_ns, timeline->last_ns, time_ns)) {
		add_outlier(timeline, &event);
		return;
	}
	timeline->outlier_count = 0;
	add_event(timeline, &event);
}

void timeline_add_stretch(struct timeline *timeline, uint32_t sample, struct timeline_thread thread,
			  uint64_t since_ns, uint64_t time_ns, struct profile_values values)
{
	uint64_t first_ns = timeline->cells.count ? timeline->first_ns : time_ns;
	uint64_t last_ns = timeline->cells.count ? timeline->last_ns : time_ns;

	if (since_ns >= time_ns || is_far(first_ns, last_ns, since_ns) ||
	    is_far(first_ns, last_ns, time_ns)) {
		timeline_add(timeline, sample, thread, time_ns, values);
		return;
	}

	uint32_t id = add_thread(timeline, thread);
	timeline->outlier_count = 0;
	make_room(timeline, since_ns, time_ns - 1,
		  MIN(TIMELINE_MAX_STRETCH_BUCKETS,
		      TIMELINE_MAX_STRETCH_CELLS / timeline->threads.count));
	while (since_ns < time_ns) {
		uint64_t length_ns = MIN(timeline->bucket_ns - since_ns % timeline->bucket_ns,
					 time_ns - since_ns);
		struct profile_values part = {
			since_ns + length_ns == time_ns ? values.count : 0,
			profile_share(values.weight, length_ns, time_ns - since_ns)};

		add_cell(timeline, (struct timeline_key){since_ns, sample, id}, part);
		values.weight -= part.weight;
		since_ns += length_ns;
	}
}

void timeline_cover(struct timeline *timeline, uint64_t start_ns, uint64_t end_ns)
{
	if (timeline->cells.count == 0)
		return;
	if (timeline->lacks_history || is_far(timeline->first_ns, timeline->last_ns, start_ns))
		start_ns = timeline->first_ns;
	if (is_far(timeline->first_ns, timeline->last_ns, end_ns))
		end_ns = timeline->last_ns;
	make_room(timeline, start_ns, end_ns, TIMELINE_MAX_BUCKETS);
	timeline->first_ns = MIN(timeline->first_ns, start_ns - start_ns % timeline->bucket_ns);
	timeline->last_ns = MAX(timeline->last_ns, end_ns - end_ns % timeline->bucket_ns);
}

void timeline_merge(struct timeline *timeline, const struct timeline *other,
		    const uint32_t *samples)
{
	timeline->cores = MAX(timeline->cores, other->cores);
	timeline->lacks_history |= other->lacks_history;
	if (other->bucket_ns > timeline->bucket_ns)
		coarsen(timeline, other->bucket_ns);
	for (uint32_t id = 0; id < other->cells.count; id++) {
		const struct timeline_key *key = timeline_cell(other, id);

		timeline_add(timeline, samples[key->sample], timeline_thread(other, key->thread),
			     key->start_ns, other->values[id]);
	}
	for (uint32_t i = 0; i < other->outlier_count; i++) {
		const struct timeline_event *event = &other->outliers[i];

		timeline_add(timeline, samples[event->sample], event->thread, event->time_ns,
			     event->values);
	}
}
