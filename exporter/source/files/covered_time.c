#include "exporter/source/files/covered_time.h"
#include "shm/base/clock.h"

#include <sys/param.h>

/* Past this many in one list, the older half is forgotten. */
#define MAX_STRETCHES 256
/* Captures round times to microseconds, so a shorter overlap is none. */
#define ROUNDING_NS 10000
/* A gap this short between one file's records is filled by its own advances. */
#define RECORD_GAP_NS (2 * NS_PER_SECOND)

struct stretch {
	uint64_t from_ns;
	uint64_t to_ns;
	uint64_t reader; /* its host's serial, which is new in each file and after a restart */
};

/* In the order of their starts. */
struct stretches {
	ARRAY(struct stretch);
	uint64_t last_ns; /* the latest of their ends */
};

struct thread_time {
	struct stretches records;
	struct stretches parts;
};

void covered_time_fini(struct covered_time *covered)
{
	for (uint32_t id = 0; id < covered->threads.keys.count; id++) {
		free(covered->threads.items[id].records.items);
		free(covered->threads.items[id].parts.items);
	}
	map_fini(&covered->threads);
}

size_t covered_time_bytes(const struct covered_time *covered)
{
	return covered->threads.keys.memory_bytes +
	       covered->threads.capacity * sizeof *covered->threads.items + covered->stretch_bytes;
}

static void remember(struct covered_time *covered, struct stretches *list, struct stretch added,
		     uint64_t gap_ns)
{
	size_t capacity = list->capacity;
	size_t at = list->count;

	list->last_ns = MAX(list->last_ns, added.to_ns);
	while (at && list->items[at - 1].from_ns > added.to_ns + gap_ns)
		at--;

	struct stretch *before = at ? &list->items[at - 1] : NULL;
	if (before && before->reader == added.reader && added.from_ns <= before->to_ns + gap_ns) {
		before->from_ns = MIN(before->from_ns, added.from_ns);
		before->to_ns = MAX(before->to_ns, added.to_ns);
		return;
	}
	*array_append(list) = added;
	memmove(list->items + at + 1, list->items + at, (list->count - 1 - at) * sizeof added);
	list->items[at] = added;
	covered->stretch_bytes += (list->capacity - capacity) * sizeof added;
	if (list->count == MAX_STRETCHES) {
		list->count /= 2;
		memcpy(list->items, list->items + list->count, list->count * sizeof added);
	}
}

/* Lowers `first` to the earliest stretch of the list that overlaps `rest`. One reader has settled
 * its own advances with its own records, so those of `except_reader` don't count. */
static void find_overlap(const struct stretches *list, struct time_range rest,
			 uint64_t except_reader, struct stretch *first)
{
	/* The usual case, in which a file is read in the order of time. */
	if (list->last_ns <= rest.from_ns)
		return;
	for (size_t i = 0; i < list->count; i++) {
		const struct stretch *each = &list->items[i];

		if (each->reader != except_reader && each->from_ns < first->from_ns &&
		    MAX(each->from_ns, rest.from_ns) + ROUNDING_NS < MIN(each->to_ns, rest.to_ns))
			*first = *each;
	}
}

void covered_time_add(struct covered_time *covered, uint32_t process, const struct event *event,
		      void (*take)(void *context, const struct event *event,
				   struct time_range part),
		      void *context)
{
	uint32_t key[] = {process, event->tid, event->type};
	struct thread_time *thread = map_at(&covered->threads, key, sizeof key);
	struct time_range rest = {event->since_ns, event->time_ns};
	uint64_t reader = event->host->serial;
	bool is_part = event->lane == LANE_UNNUMBERED;

	for (;;) {
		struct stretch met = {.from_ns = UINT64_MAX};

		find_overlap(&thread->parts, rest, is_part ? 0 : reader, &met);
		if (is_part)
			find_overlap(&thread->records, rest, reader, &met);
		if (met.from_ns == UINT64_MAX) {
			take(context, event, rest);
			break;
		}
		if (met.from_ns > rest.from_ns + ROUNDING_NS)
			take(context, event, (struct time_range){rest.from_ns, met.from_ns});
		if (met.to_ns + ROUNDING_NS >= rest.to_ns)
			break;
		rest.from_ns = met.to_ns;
	}
	remember(covered, is_part ? &thread->parts : &thread->records,
		 (struct stretch){event->since_ns, event->time_ns, reader},
		 is_part ? ROUNDING_NS : RECORD_GAP_NS);
}
