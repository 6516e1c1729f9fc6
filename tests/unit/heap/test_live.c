/* The live-heap table, from the host's calls to what a reader sees. Each test is a process. */
#include "collector/base/process.h"
#include "collector/heap/live.h"
#include "collector/heap/shared.h"
#include "shm/ring/live_reader.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CAPACITY_BYTES (1U << 20)
#define SITES 200
#define ADDRESSES 20000

struct ring {
	struct segment_writer writer;
	struct segment_reader *reader;
	int fd;
};

struct view {
	struct estimate by_site[SITES];
	struct estimate stackless;
	struct estimate all;
};

static struct ring ring;
static uint64_t random_state = 1;

static void open_ring(uint32_t live_bytes)
{
	char folder[] = "/tmp/ringprof-live-XXXXXX";
	char path[PATH_MAX];
	struct segment_identity identity = {.profiles = SEGMENT_PROFILE_HEAP};
	struct writer_config config = {.folder = mkdtemp(folder),
				       .identity = &identity,
				       .period_ns = 1,
				       .lane_bytes = 2 * RECORD_MAX_BYTES,
				       .lane_capacity = 1,
				       .lanes = 1,
				       .live_bytes = live_bytes};

	reader_close(ring.reader);
	cr_assert_eq(writer_create(&ring.writer, &config), 0);
	snprintf(path, sizeof path, "%s/%032d" SEGMENT_SUFFIX, folder, 0);
	ring.fd = open(path, O_RDWR | O_CLOEXEC);
	cr_assert_eq(reader_open(ring.fd, &ring.reader), 0);
	unlink(path);
	rmdir(folder);
	live_mirror_to(live_bytes ? &ring.writer : NULL);
}

static void set_up(void)
{
	process_claim();
	cr_assert_eq(live_prepare(CAPACITY_BYTES), 0);
	open_ring(CAPACITY_BYTES);
}

static void tear_down(void)
{
	reader_close(ring.reader);
}

TestSuite(live, .init = set_up, .fini = tear_down, .timeout = 120);

static const void *address_of(uint64_t number)
{
	return (const void *)(4096 + 16 * number);
}

/* Site N has 1 + N % 40 frames, each of which is N. */
static void add(uint64_t address, uint32_t site_number, struct estimate estimate)
{
	struct {
		struct live_site site;
		uint64_t frames[40];
	} site = {.site = {.tid = site_number, .frame_count = 1 + site_number % 40}};

	for (size_t i = 0; i < site.site.frame_count; i++)
		site.frames[i] = site_number;
	live_lock();
	live_add(&(struct live_sample){.block = address_of(address),
				       .owner = LIVE_MALLOC,
				       .interval = 1,
				       .estimate = estimate,
				       .site = &site.site,
				       .random = &random_state});
	live_unlock();
}

static void sum(struct estimate *total, uint64_t objects, uint64_t bytes)
{
	total->objects += objects;
	total->bytes += bytes;
}

static int on_record(void *context, const struct reader_record *record)
{
	struct view *view = context;
	const struct record_header *header = &record->header;
	bool is_whole = header->tid < SITES && header->frame_count == 1 + header->tid % 40;

	for (size_t i = 0; is_whole && i < header->frame_count; i++)
		is_whole = record->frames[i] == header->tid;
	if (!is_whole)
		return -EILSEQ;
	sum(&view->by_site[header->tid], 1 + (uint64_t)header->extra_count, header->weight);
	sum(&view->all, 1 + (uint64_t)header->extra_count, header->weight);
	return 0;
}

static void on_missed(void *context, uint64_t objects, uint64_t bytes)
{
	sum(&((struct view *)context)->stackless, objects, bytes);
	sum(&((struct view *)context)->all, objects, bytes);
}

static struct view read_table(void)
{
	struct view view = {0};

	cr_assert_eq(
		reader_visit_live(ring.reader, &(struct reader_sink){on_record, on_missed, &view}),
		0);
	return view;
}

static struct {
	uint32_t site;
	uint32_t bytes; /* 0 when it is not live */
} model[ADDRESSES];

static void change_at_random(uint64_t addresses)
{
	uint64_t at = estimate_random(&random_state) % addresses;
	uint64_t choice = estimate_random(&random_state);

	if (choice % 8 < 4) { /* may replace a block whose free was never seen */
		model[at].site = (choice >> 8) % SITES;
		model[at].bytes = 1 + (choice >> 32) % 1000;
		add(at, model[at].site, (struct estimate){1, model[at].bytes});
		return;
	}
	if (choice % 8 < 6)
		live_remove(address_of(at), LIVE_MALLOC);
	else
		live_move_end(live_move_begin(address_of(at), LIVE_MALLOC), choice % 8 == 6);
	if (choice % 8 != 7)
		model[at].bytes = 0;
}

static void assert_as_modelled(void)
{
	struct estimate wanted[SITES] = {0};
	struct view view = read_table();

	for (size_t at = 0; at < ADDRESSES; at++)
		sum(&wanted[model[at].site], model[at].bytes != 0, model[at].bytes);
	cr_assert_arr_eq(view.by_site, wanted, sizeof wanted);
	cr_assert_eq(view.stackless.objects, 0);
}

Test(live, follows_a_model_through_growth_repair_and_a_new_ring)
{
	for (int round = 0; round < 12; round++) {
		for (int i = 0; i < 10000; i++)
			change_at_random(round < 4 ? 100 : ADDRESSES);
		if (round % 3 == 2) { /* as in a child that was forked with the lock held */
			live_lock();
			live_after_fork();
			open_ring(CAPACITY_BYTES);
		}
		assert_as_modelled();
	}
	for (size_t at = 0; at < ADDRESSES; at++)
		live_remove(address_of(at), LIVE_MALLOC);
	cr_assert_eq(read_table().all.objects, 0);
	for (size_t at = 0; at < ADDRESSES; at++)
		cr_assert_not(heap_may_be_sampled(address_of(at)));
}

Test(live, an_address_can_be_reused_while_realloc_moves_its_block)
{
	add(1, 1, (struct estimate){1, 10});
	uint64_t ticket = live_move_begin(address_of(1), LIVE_MALLOC);
	add(1, 2, (struct estimate){1, 20});
	cr_assert_eq(read_table().all.bytes, 30);
	live_move_end(ticket, true);
	cr_assert_eq(read_table().by_site[2].bytes, 20);
	cr_assert_eq(read_table().all.bytes, 20);
}

Test(live, a_smaller_ring_shows_the_rest_without_stacks)
{
	for (uint32_t i = 0; i < SITES; i++)
		add(i, i, (struct estimate){1, 10});
	open_ring(4096);
	cr_assert_eq(read_table().all.bytes, 10 * SITES);
	cr_assert_gt(read_table().stackless.objects, SITES / 2);
	for (uint32_t i = 0; i < SITES; i++)
		live_remove(address_of(i), LIVE_MALLOC);
	cr_assert_eq(read_table().all.objects, 0);
}

/* Pages past the end of a file raise SIGBUS, as those on a full file system do. */
Test(live, a_file_that_cannot_grow_loses_stacks_but_the_host_survives)
{
	const uint32_t count = 2000;

	cr_assert_eq(ftruncate(ring.fd, (off_t)ring.writer.header->extras.live_off + 65536), 0);
	for (uint32_t i = 0; i < count; i++)
		add(i, i, (struct estimate){1, 1U << 31});
	cr_assert_leq(ring.writer.live->used_bytes, 65536);
	cr_assert_gt(ring.writer.live->stackless.objects, count / 2);
	for (uint32_t i = SITES; i < count; i++)
		live_remove(address_of(i), LIVE_MALLOC);
	cr_assert_eq(read_table().all.objects, SITES);
}

Test(live, more_blocks_than_fit_are_thinned_without_bias)
{
	const uint64_t count = 3UL * LIVE_MAX_BLOCKS;

	for (uint64_t i = 0; i < count; i++) {
		add(i, i % 2, (struct estimate){1, i % 2 ? 48 : 400});
		if (i + 1 == LIVE_MAX_BLOCKS / 2)
			cr_assert_eq(read_table().all.objects, i + 1, "it is exact up to here");
	}
	struct view view = read_table();
	cr_assert_float_eq(2.0 * view.by_site[0].bytes / count, 400, 4);
	cr_assert_float_eq(2.0 * view.by_site[1].bytes / count, 48, 1);
	cr_assert_float_eq((double)view.all.objects / count, 1, 0.01);
}

#ifndef __SANITIZE_ADDRESS__ /* its shadow memory exceeds any limit */
Test(live, a_table_that_a_limit_keeps_small_is_thinned_without_bias)
{
	const uint64_t count = LIVE_MAX_BLOCKS;
	const struct rlimit limit = {64 << 20, 64 << 20};

	cr_assert_eq(setrlimit(RLIMIT_DATA, &limit), 0);
	for (uint64_t i = 0; i < count; i++)
		add(i, i % 2, (struct estimate){1, i % 2 ? 48 : 400});
	struct view view = read_table();
	cr_assert_neq(view.all.objects, count, "it was not thinned");
	cr_assert_float_eq(2.0 * view.by_site[0].bytes / count, 400, 12);
	cr_assert_float_eq(2.0 * view.by_site[1].bytes / count, 48, 3);
}
#endif

Test(live, a_site_may_hold_more_objects_than_a_record_counts)
{
	for (uint64_t i = 0; i < 5; i++)
		add(i, 3, (struct estimate){1U << 31, (1U << 31) + 1});
	cr_assert_eq(read_table().by_site[3].objects, 5UL << 31);
	cr_assert_eq(read_table().by_site[3].bytes, (5UL << 31) + 5);
}

Test(live, a_ring_may_have_no_table)
{
	open_ring(0);
	cr_assert_eq(reader_visit_live(ring.reader, &(struct reader_sink){0}), -ENOENT);
}

static atomic_bool is_over;
static _Atomic uint64_t changes;

static void *keep_changing(void *unused)
{
	for (; !is_over; changes++)
		change_at_random(50);
	return unused;
}

/* Few blocks and many sites, so that slots are reused all the time. */
Test(live, no_reader_or_forked_child_sees_a_half_made_change)
{
	pthread_t thread;

	add(ADDRESSES, 7, (struct estimate){1000000, 1000000});
	cr_assert_eq(pthread_create(&thread, NULL, keep_changing, NULL), 0);
	for (int round = 0; round < 100 || changes < 50000; round++) {
		for (int i = 0; i < 50; i++)
			cr_assert_eq(read_table().by_site[7].objects / 1000, 1000);

		int status = 0;
		pid_t child = round < 100 ? fork() : -1;
		if (child == 0) {
			alarm(60);
			process_claim();
			live_after_fork();
			for (uint64_t at = 0; at < 50; at++) {
				add(at, at, (struct estimate){1, 1});
				live_remove(address_of(at), LIVE_MALLOC);
			}
			/* With no room for slots, the whole live heap is summed in `stackless`. */
			struct live_table table = {0};
			live_mirror_to(&(struct segment_writer){
				.live = &table, .live_bytes = sizeof(struct live_table)});
			/* The other thread may have been in the middle of moving one block. */
			_exit(table.stackless.objects - 1000000 > 1);
		}
		cr_assert(child < 0 || (waitpid(child, &status, 0) == child && status == 0));
	}
	is_over = true;
	pthread_join(thread, NULL);
}
