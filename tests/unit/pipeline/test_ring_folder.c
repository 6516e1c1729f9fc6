#include "exporter/source/rings/ring_source.h"
#include "tests/unit/pipeline/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(ring_folder, .init = fixture_init, .fini = fixture_fini, .timeout = 120);

Test(ring_folder, a_dead_ring_stays_until_its_last_window_is_committed)
{
	struct segment_identity identity = identity_of("app", 7);
	struct segment_writer writer = ring_create(&identity);
	const struct ring_folder_status *status = ring_folder_status(fixture.rings);

	fixture_complete();
	ring_folder_remove_dead(fixture.rings, status->window_number);
	cr_assert_eq(status->running, 1);

	ring_add(&writer, MS, 0);
	writer_close(&writer);
	fixture_complete();
	ring_folder_remove_dead(fixture.rings, status->window_number - 1);
	cr_assert_eq(access(ring_path(&identity), F_OK), 0);
	cr_assert(status->running == 0 && status->dead_bytes > 0);

	ring_folder_remove_dead(fixture.rings, status->window_number);
	cr_assert_eq(access(ring_path(&identity), F_OK), -1);
	cr_assert_eq(status->dead_bytes, 0);
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], MS);
}

Test(ring_folder, a_restart_reads_nothing_twice)
{
	struct segment_identity identities[] = {identity_of("live", 7), identity_of("dead", 8)};
	struct segment_writer live = ring_create(&identities[0]);
	struct segment_writer dead = ring_create(&identities[1]);

	ring_add(&live, 1, 0);
	ring_add(&dead, 2, 0);
	dead.header->status.cpu_seen_ns = 4;
	writer_close(&dead);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 5);

	fixture_restart();
	cr_assert_eq(writer_grow(&live, RECORD_CPU, 4), 0);
	for (int i = 0; i < 100; i++)
		ring_add(&live, 1, 0);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 100);
	writer_close(&live);
}

Test(ring_folder, every_damaged_checkpoint_is_refused)
{
	struct ring_progress progress = {.totals.lanes = 1,
					 .cursors = &(struct lane_cursor){8, 1, 1}};
	struct checkpoint checkpoint = {.summary = {1, {2}}};
	uint8_t bytes[512];

	checkpoint_add(&checkpoint, "a.ring", &progress);
	cr_assert_eq(checkpoint_save(&checkpoint, fixture.fd), 0);
	checkpoint_fini(&checkpoint);
	int fd = openat(fixture.fd, CHECKPOINT_NAME, O_RDONLY);
	ssize_t size = read(fd, bytes, sizeof bytes);
	close(fd);

	cr_assert_gt(size, 0);
	for (ssize_t at = 0; at < size; at++) {
		fixture_write_file(CHECKPOINT_NAME, bytes, (size_t)at);
		cr_assert_eq(checkpoint_load(&checkpoint, fixture.fd), -EBADMSG);
		bytes[at] ^= 1;
		fixture_write_file(CHECKPOINT_NAME, bytes, (size_t)size);
		cr_assert_eq(checkpoint_load(&checkpoint, fixture.fd), -EBADMSG);
		bytes[at] ^= 1;
	}
}

Test(ring_folder, a_checkpoint_that_cannot_be_saved_leaves_no_old_one)
{
	struct checkpoint checkpoint = {0};

	cr_assert_eq(checkpoint_save(&checkpoint, fixture.fd), 0);
	cr_assert_eq(mkdirat(fixture.fd, CHECKPOINT_NAME ".new", 0700), 0);
	cr_assert_lt(checkpoint_save(&checkpoint, fixture.fd), 0);
	cr_assert_eq(checkpoint_load(&checkpoint, fixture.fd), -EBADMSG);
}

enum damage {
	BAD_STATE,
	BAD_HEAD,
	SHRUNK,
	HUGE_RECORD,
	HUGE_CLOCK,
	HUGE_DROP,
	BAD_MODULE,
	DAMAGES
};

static void damage_ring(struct segment_writer *writer, const char *path, enum damage damage)
{
	if (damage == BAD_STATE)
		writer->header->status.state = 99;
	if (damage == BAD_HEAD)
		writer->heads[0].position = 3;
	if (damage == SHRUNK)
		cr_assert_eq(truncate(path, 0), 0);
	if (damage == HUGE_RECORD)
		ring_add(writer, INT64_MAX, 0);
	if (damage == HUGE_CLOCK)
		writer->header->status.cpu_seen_ns = UINT64_MAX;
	if (damage == HUGE_DROP)
		writer_count(writer, COUNTER_DROPPED_CPU_NS, UINT64_MAX);
	if (damage == BAD_MODULE) {
		writer->directory->entries[1] = UINT32_MAX;
		writer->directory->count = 2;
	}
}

Test(ring_folder, a_ring_that_goes_bad_affects_no_other)
{
	struct segment_identity good_identity = identity_of("app", 1);
	struct segment_writer good = ring_create(&good_identity);

	for (enum damage damage = 0; damage < DAMAGES; damage++) {
		struct segment_identity identity = identity_of("app", 2 + damage);
		struct segment_writer bad = ring_create(&identity);

		ring_add(&bad, 1, 0);
		fixture_complete();
		damage_ring(&bad, ring_path(&identity), damage);
		ring_add(&good, MS, 0);
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU], (damage + 1) * (MS + 1),
			     "damage %d", damage);
		cr_assert_eq(ring_folder_status(fixture.rings)->running, 1, "damage %d", damage);
		writer_close(&bad);
	}
	fixture_restart();
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 0);
	writer_close(&good);
}

Test(ring_folder, a_ring_met_without_descriptors_is_read_later)
{
	struct segment_identity identity = identity_of("app", 7);
	struct segment_writer writer = ring_create(&identity);
	int lowest_free = dup(fixture.fd);
	struct rlimit limit;

	close(lowest_free);
	ring_add(&writer, MS, 0);
	getrlimit(RLIMIT_NOFILE, &limit);
	for (rlim_t spare = 0; spare < 2; spare++) {
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){(rlim_t)lowest_free + spare, limit.rlim_max});
		fixture_complete();
	}
	setrlimit(RLIMIT_NOFILE, &limit);
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 0);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], MS);
	writer_close(&writer);
}

Test(ring_folder, polls_come_sooner_for_a_ring_that_fills_fast)
{
	struct segment_identity identity = identity_of("app", 7);
	struct ring_progress progress = {0};
	struct ring_shared shared = {0};
	struct ring_source *source;

	identity.max_depth = 1;
	struct segment_writer writer = ring_create(&identity);
	int fd = open(ring_path(&identity), O_RDWR);
	cr_assert_eq(ring_source_open(fd, &shared, &progress, &source), 0);
	struct ring *ring = (struct ring *)ring_source_ring(source); /* to move its clock */
	for (int i = 0; i < 20; i++) {
		ring->polled_ns -= ring_source_poll_interval_ns(source);
		cr_assert_eq(ring_source_poll(source), 0);
	}
	cr_assert_eq(ring_source_poll_interval_ns(source), RING_MAX_POLL_NS);

	uint64_t last_ns = ring->polled_ns -= 100 * MS;
	for (size_t i = 0; i < RECORD_MAX_BYTES / sizeof(struct record_header); i++)
		ring_add(&writer, 1, 0); /* over half of the lane */
	cr_assert_eq(ring_source_poll(source), 0);
	cr_assert_lt(ring_source_poll_interval_ns(source), (ring->polled_ns - last_ns) / 2);

	ring_source_close(source);
	free(progress.cursors);
	writer_close(&writer);
}

static void keep_source(void *kept, struct ring_source *source)
{
	*(struct ring_source **)kept = source;
}

Test(ring_folder, a_second_reader_does_not_inspect_a_process_that_the_first_may_not)
{
	struct segment_identity identity = identity_of("app", (uint32_t)getpid());
	struct ring_progress progress = {0};
	struct ring_shared shared = {0};
	struct ring_source *first = NULL, *second;

	identity.pid_namespace = process_own_pid_namespace();
	struct segment_writer writer = ring_create(&identity);
	cr_assert_eq(chmod(fixture.path, 01777), 0);
	ring_folder_become_sidecar(fixture.rings);
	fixture_complete();
	ring_folder_visit(fixture.rings, keep_source, (void *)&first);
	cr_assert_not_null(first);
	cr_assert_eq(ring_source_ring(first)->process.pid, 0);

	int fd = open(ring_path(&identity), O_RDWR);
	cr_assert_eq(ring_source_open(fd, &shared, &progress, &second), 0);
	cr_assert_eq(ring_source_ring(second)->process.pid, getpid());
	ring_source_share(second, first);
	cr_assert_eq(ring_source_ring(second)->process.pid, 0);

	ring_source_close(second);
	writer_close(&writer);
}

static void keep_event(void *kept, const struct event *event)
{
	*(struct event *)kept = *event;
}

Test(ring_folder, unsampled_time_goes_on_from_the_last_that_came_after_the_rings_start)
{
	struct segment_identity identity = {.start_time_ns = NS_PER_SECOND};
	struct event last = {0};
	struct sink sink = {keep_event, &last, EVENT_BIT(EVENT_UNSAMPLED)};
	struct ring_context context = {0};
	struct ring ring = {.context = &context, .identity = &identity};

	sinks_add(&context.sinks, &sink);
	ring_emit_unsampled(&ring, (struct event){.lane = LANE_UNSAMPLED, .size = {1, 1}});
	cr_assert_eq(last.since_ns, NS_PER_SECOND);

	uint64_t first_ns = last.time_ns;
	ring_emit_unsampled(&ring, (struct event){.lane = LANE_BEFORE_RING, .size = {1, 1}});
	cr_assert(last.since_ns == NS_PER_SECOND && last.time_ns == NS_PER_SECOND);
	ring_emit_unsampled(&ring, (struct event){.lane = LANE_UNSAMPLED});
	cr_assert_eq(last.lane, LANE_BEFORE_RING, "an empty event is left out");
	ring_emit_unsampled(&ring, (struct event){.lane = LANE_UNSAMPLED, .size = {1, 1}});
	cr_assert_eq(last.since_ns, first_ns);
	sinks_fini(&context.sinks);
}
