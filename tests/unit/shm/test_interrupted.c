/* Writers that are stopped, killed or re-entered in mid-record, and copying a ring in use. */
#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(interrupted, .init = ring_set_up, .fini = ring_tear_down);

static enum writer_point chosen_point;
static int chosen_signal;

static void raise_at_point(enum writer_point point)
{
	if (point != chosen_point)
		return;
	ring_point_hook = NULL;
	raise(chosen_signal);
}

static void arm(enum writer_point point, int signal_number)
{
	chosen_point = point;
	chosen_signal = signal_number;
	ring_point_hook = raise_at_point;
}

static void start_afresh(uint32_t lanes, uint64_t records)
{
	ring_tear_down();
	ring_set_up();
	ring_use_lanes(lanes);
	ring_create();
	ring_write(records);
}

static void count_as_written(uint64_t number)
{
	ring.written.records++;
	ring.written.weight += record_weight(number);
}

static void pass_on_to_children(void *unused, uintptr_t start, size_t size)
{
	(void)unused;
	cr_assert_eq(madvise((void *)start, size, MADV_DOFORK), 0);
}

/* Forks a child that appends record `number` to our ring, and gets the signal at `point`. */
static pid_t append_in_child(uint64_t number, enum writer_point point, int signal_number)
{
	own_memory_list(pass_on_to_children, NULL);

	pid_t child = fork_child();
	if (child == 0) {
		arm(point, signal_number);
		_exit(-record_append(number, &ring.rotation));
	}
	return child;
}

/* The number of the interrupted record, which is large enough to overwrite several older ones. */
#define VICTIM (61 * 1000 + 60)

static void kill_writer(enum writer_point point, uint64_t records_before)
{
	start_afresh(2, records_before);
	int status = wait_for_child(append_in_child(VICTIM, point, SIGKILL), 0);
	cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	if (point >= WRITER_PUBLISHED)
		count_as_written(VICTIM);
	ring_expect_balance();
	cr_assert_eq(ring.tally.newest == VICTIM, point >= WRITER_PUBLISHED);

	/* The dead writer leaves its own lane claimed, and no other. */
	ring_write(3 * RECORDS_PER_LAP);
	ring_expect_balance();
}

Test(interrupted, a_writer_killed_at_any_point_tears_nothing)
{
	for (enum writer_point point = 0; point < WRITER_POINT_COUNT; point++) {
		kill_writer(point, 0);
		kill_writer(point, 5 * RECORDS_PER_LAP);
	}
}

Test(interrupted, a_writer_stopped_at_any_point_blocks_nobody_and_finishes_later)
{
	for (enum writer_point point = 0; point < WRITER_POINT_COUNT; point++) {
		start_afresh(2, 5 * RECORDS_PER_LAP);
		pid_t child = append_in_child(VICTIM, point, SIGSTOP);
		cr_assert(WIFSTOPPED(wait_for_child(child, WUNTRACED)));
		if (point >= WRITER_PUBLISHED)
			count_as_written(VICTIM);
		ring_write(3 * RECORDS_PER_LAP);
		ring_expect_balance();

		kill(child, SIGCONT);
		cr_assert_eq(wait_for_child(child, 0), 0);
		if (point < WRITER_PUBLISHED)
			count_as_written(VICTIM);
		ring_expect_balance();
		cr_assert_eq(ring.tally.newest, VICTIM);
		ring_write(3 * RECORDS_PER_LAP);
		ring_expect_balance();
	}
}

static volatile sig_atomic_t nested_result;

static void append_from_handler(int signal_number)
{
	uint32_t same_lane = ring.rotation - 1;

	(void)signal_number;
	nested_result = record_append(VICTIM, &same_lane);
}

Test(interrupted, a_nested_writer_takes_another_lane_or_is_counted_as_dropped)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = append_from_handler}, NULL);
	for (uint32_t lanes = 1; lanes <= 2; lanes++) {
		for (enum writer_point point = 0; point < WRITER_POINT_COUNT; point++) {
			start_afresh(lanes, 5 * RECORDS_PER_LAP);
			nested_result = 1;
			arm(point, SIGUSR1);
			ring_write(1);
			cr_assert_eq(nested_result, lanes == 1 ? -EBUSY : 0);
			count_as_written(VICTIM);
			ring_expect_balance();
		}
	}
}

/* Copies the file from front to back as `cp` does, with records written between the blocks. */
static struct tally read_copy_while_writing(uint64_t records_per_block, struct totals *at_start)
{
	const struct segment_geometry *geometry = reader_geometry(ring.reader);
	int copy = memfd_create("copy", MFD_CLOEXEC);
	struct segment_reader *reader;
	struct tally tally = {0};
	static uint8_t block[8192];
	ssize_t size;

	*at_start = ring.written;
	for (uint64_t at = 0; (size = pread(ring.fd, block, sizeof block, (off_t)at)) > 0;
	     at += (uint64_t)size) {
		if (write(copy, block, (size_t)size) != size)
			cr_assert_fail("can't write the copy");
		if (at >= geometry->lanes_off)
			ring_write(records_per_block);
	}
	cr_assert_eq(reader_open(copy, &reader), 0);
	cr_assert_eq(tally_drain(&tally, reader), 0);
	reader_close(reader);
	close(copy);
	return tally;
}

Test(interrupted, a_copy_of_a_running_ring_accounts_for_all_that_came_before_it)
{
	static const uint64_t speeds[] = {0, 1, 7, 20, 3 * RECORDS_PER_LAP};

	for (size_t i = 0; i < sizeof speeds / sizeof *speeds; i++) {
		struct totals at_start;

		start_afresh(2, 5 * RECORDS_PER_LAP);
		struct tally tally = read_copy_while_writing(speeds[i], &at_start);
		cr_assert_eq(tally.torn, 0);
		cr_assert_eq(tally.read.records + tally.missed.records, at_start.records);
		cr_assert_eq(tally.read.weight + tally.missed.weight, at_start.weight);
		cr_assert_eq(tally.read.records == 0, speeds[i] > RECORDS_PER_LAP);
	}
}
