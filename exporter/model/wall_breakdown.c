#include "exporter/model/wall_breakdown.h"
#include "exporter/model/label_table.h"
#include "exporter/model/thread_state.h"
#include "shm/ring/span_layout.h"

/* A thread that spends this much of its time in one wait is parked there. */
#define PARKED_PERCENT 90
/* A loop that waits for work lies near the root of its stack. */
#define MAX_LOOP_DEPTH 16
/* A client waits for its server's reply in poll too, and an unknown call could be anything. */
#define MAX_AMBIGUOUS_LOOP_DEPTH 1

/* How many threads must be parked in one wait for that to be idleness; 0 for never. The more
 * ambiguous the wait, the more: in a short range of time, a stalled thread is parked too. */
static const uint32_t least_idle_threads[WAIT_KIND_COUNT] = {
	[WAIT_EVENTS] = 1, [WAIT_CONNECTION] = 1,  [WAIT_SIGNAL] = 1,
	[WAIT_THREAD] = 1, [WAIT_EMPTY_QUEUE] = 2, [WAIT_CONDITION] = 4,
	[WAIT_POLL] = 8,   [WAIT_SLEEP] = 8,       [WAIT_OTHER] = 8,
};

struct sample_facts {
	struct wall_row_key row;
	uint32_t wait;     /* 1 + an id in `waits`, or 0 if it can't be idle */
	uint64_t known_ns; /* whose thread is known */
	uint64_t idle_ns;  /* of that */
};

/* One stack of functions at which threads were blocked. */
struct wait {
	uint32_t least_threads;
	uint32_t parked_threads;
	bool is_thread_loop; /* it is idle in any thread but the main one, however brief */
};

struct thread_key {
	uint32_t pid;
	uint32_t tid;
	uint32_t wait; /* as in sample_facts; 0 for all of the thread's time */
};

struct sorting {
	const struct profile *profile;
	struct sample_facts *samples;
	MAP(struct wait) waits;    /* by uint32_t functions */
	MAP(uint64_t) thread_ns;   /* by struct thread_key */
	MAP(struct wall_row) rows; /* by struct wall_row_key */
	struct interner row_threads;
};

static struct wait describe_wait(const struct wait_site *site)
{
	bool awaits_work = site->kind == WAIT_CONDITION || site->kind == WAIT_EMPTY_QUEUE;
	uint32_t least_threads = least_idle_threads[site->kind];
	bool is_ambiguous = site->kind == WAIT_POLL || site->kind == WAIT_OTHER;
	uint32_t max_depth = is_ambiguous ? MAX_AMBIGUOUS_LOOP_DEPTH : MAX_LOOP_DEPTH;

	return (struct wait){
		.least_threads = site->program_depth <= max_depth ? least_threads : 0,
		.is_thread_loop = site->program_depth == 0
					  ? least_threads > 0
					  : site->program_depth == 1 && awaits_work,
	};
}

/* A middleware's request has a route, but no span id. */
static bool is_in_request(const struct profile *profile, uint32_t sample)
{
	size_t count;
	const struct profile_label *labels = profile_sample_labels(profile, sample, &count);

	for (size_t i = 0; i < count; i++) {
		const char *key = profile_string(profile, labels[i].key);

		if (strcmp(key, LABEL_SPAN_ID) == 0 || span_name_rank(key, strlen(key)))
			return true;
	}
	return false;
}

static void read_sample(struct sorting *sorting, struct wait_sites *sites, uint32_t sample)
{
	static const enum wall_part parts[THREAD_STATE_COUNT] = {WALL_RUNNING, WALL_RUNNABLE,
								 WALL_BLOCKED, WALL_UNKNOWN};
	const struct profile *profile = sorting->profile;
	const char *state =
		profile_string(profile, profile_label_value(profile, sample, LABEL_THREAD_STATE));
	struct wait_site site = wait_sites_find(sites, sample);
	const struct function_ids *stack = &sites->stack;
	struct sample_facts *facts = &sorting->samples[sample];

	facts->row.part = parts[thread_state_named(state, strlen(state))];
	facts->row.call = facts->row.function = stack->items[site.function];
	if (facts->row.part != WALL_BLOCKED)
		return;
	facts->row.call = stack->items[site.call];
	facts->row.kind = site.kind;
	if (!site.is_whole || site.is_in_task || site.is_page_fault ||
	    is_in_request(profile, sample))
		return;

	/* The frames inside the call differ between a timed and an untimed wait. */
	uint32_t wait = interner_add(&sorting->waits.keys, stack->items + site.call,
				     (stack->count - site.call) * sizeof *stack->items);
	*array_at(&sorting->waits, wait) = describe_wait(&site);
	facts->wait = 1 + wait;
}

static void add_thread_time(struct sorting *sorting, struct thread_key key, uint64_t time_ns)
{
	uint64_t *sum_ns = map_at(&sorting->thread_ns, &key, sizeof key);

	*sum_ns = profile_sum(*sum_ns, time_ns);
}

static bool is_parked(const struct sorting *sorting, struct thread_key key)
{
	struct thread_key whole = {key.pid, key.tid, 0};

	return *map_find(&sorting->thread_ns, &key, sizeof key) >=
	       *map_find(&sorting->thread_ns, &whole, sizeof whole) / 100 * PARKED_PERCENT;
}

static void count_parked_threads(struct sorting *sorting)
{
	const struct thread_times *times = &sorting->profile->thread_times;

	for (uint32_t id = 0; id < times->keys.count; id++) {
		struct thread_time_key key = thread_times_key(times, id);
		const struct sample_facts *facts = &sorting->samples[key.sample];

		/* Time in line for a CPU depends on the machine's load, not on the thread's work.
		 */
		if (facts->row.part != WALL_RUNNABLE)
			add_thread_time(sorting, (struct thread_key){key.pid, key.tid, 0},
					times->items[id]);
		if (facts->wait)
			add_thread_time(sorting, (struct thread_key){key.pid, key.tid, facts->wait},
					times->items[id]);
	}
	for (uint32_t id = 0; id < sorting->thread_ns.keys.count; id++) {
		const struct thread_key *key = interner_key(&sorting->thread_ns.keys, id, NULL);

		if (key->wait && is_parked(sorting, *key))
			sorting->waits.items[key->wait - 1].parked_threads++;
	}
}

static bool is_idle(struct sorting *sorting, struct thread_key key)
{
	if (!key.wait)
		return false;

	const struct wait *wait = array_at(&sorting->waits, key.wait - 1);
	/* Once a pool is known by its parked threads, its busier ones wait for work there too. */
	return (wait->is_thread_loop && key.tid != key.pid) ||
	       (wait->least_threads && wait->parked_threads >= wait->least_threads);
}

static struct wall_row *find_row(struct sorting *sorting, struct wall_row_key key, bool idle)
{
	key.part = idle ? WALL_IDLE : key.part;

	struct wall_row *row = map_at(&sorting->rows, &key, sizeof key);
	row->key = key;
	return row;
}

static void find_idle_time(struct sorting *sorting)
{
	const struct thread_times *times = &sorting->profile->thread_times;

	for (uint32_t id = 0; id < times->keys.count; id++) {
		struct thread_time_key key = thread_times_key(times, id);
		struct sample_facts *facts = &sorting->samples[key.sample];
		bool idle = is_idle(sorting, (struct thread_key){key.pid, key.tid, facts->wait});
		struct wall_row *row = find_row(sorting, facts->row, idle);
		uint32_t row_thread[] = {(uint32_t)(row - sorting->rows.items), key.pid, key.tid};

		row->threads +=
			interner_add_new(&sorting->row_threads, row_thread, sizeof row_thread);
		facts->known_ns = profile_sum(facts->known_ns, times->items[id]);
		facts->idle_ns = profile_sum(facts->idle_ns, idle ? times->items[id] : 0);
	}
}

static void add_to_row(struct sorting *sorting, uint32_t sample, bool idle, uint64_t time_ns)
{
	struct wall_row *row = find_row(sorting, sorting->samples[sample].row, idle);

	row->time_ns = profile_sum(row->time_ns, time_ns);
}

/* Threads are unknown for what an earlier exporter read. That time is split like the rest. */
static uint64_t idle_part(const struct sample_facts *facts, uint64_t time_ns)
{
	return facts->idle_ns ? profile_share(time_ns, facts->idle_ns, facts->known_ns) : 0;
}

static int longest_first(const void *left_row, const void *right_row)
{
	const struct wall_row *left = left_row;
	const struct wall_row *right = right_row;

	if (left->time_ns != right->time_ns)
		return left->time_ns > right->time_ns ? -1 : 1;
	return memcmp(&left->key, &right->key, sizeof left->key);
}

static void list_rows(struct wall_breakdown *breakdown, const struct sorting *sorting)
{
	for (uint32_t id = 0; id < sorting->rows.keys.count; id++) {
		const struct wall_row *row = &sorting->rows.items[id];
		uint64_t *part_ns = &breakdown->parts_ns[row->key.part];

		*part_ns = profile_sum(*part_ns, row->time_ns);
		if (row->time_ns)
			*array_append(&breakdown->rows) = *row;
	}
	if (breakdown->rows.count)
		qsort(breakdown->rows.items, breakdown->rows.count, sizeof(struct wall_row),
		      longest_first);
}

void wall_breakdown_init(struct wall_breakdown *breakdown, struct wait_sites *sites)
{
	const struct profile *profile = sites->names->sides[0].profile;
	uint32_t count = profile->samples.count;
	struct sorting sorting = {profile,
				  .samples = memory_zeroed(count, sizeof *sorting.samples)};

	*breakdown = (struct wall_breakdown){.blocked_ns = memory_zeroed(count, sizeof(uint64_t))};
	for (uint32_t sample = 0; sample < count; sample++)
		if (profile_sample(profile, sample)->type == PROFILE_WALL)
			read_sample(&sorting, sites, sample);
	count_parked_threads(&sorting);
	find_idle_time(&sorting);
	for (uint32_t sample = 0; sample < count; sample++) {
		uint64_t time_ns = profile_measure(profile, sample, measure_weight(PROFILE_WALL));
		uint64_t idle_ns = idle_part(&sorting.samples[sample], time_ns);

		if (idle_ns)
			add_to_row(&sorting, sample, true, idle_ns);
		if (time_ns > idle_ns)
			add_to_row(&sorting, sample, false, time_ns - idle_ns);
		if (sorting.samples[sample].row.part == WALL_BLOCKED)
			breakdown->blocked_ns[sample] = time_ns - idle_ns;
	}
	list_rows(breakdown, &sorting);
	free(sorting.samples);
	map_fini(&sorting.waits);
	map_fini(&sorting.thread_ns);
	map_fini(&sorting.rows);
	interner_fini(&sorting.row_threads);
}

void wall_breakdown_fini(struct wall_breakdown *breakdown)
{
	free(breakdown->rows.items);
	free(breakdown->blocked_ns);
}
