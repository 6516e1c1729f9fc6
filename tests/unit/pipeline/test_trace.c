#include "exporter/model/trace.h"
#include "exporter/ship/trace_journal.h"
#include "tests/unit/pipeline/fixture.h"

#include <sys/stat.h>
#include <unistd.h>

#define ROOMY_BYTES (1 << 24)

TestSuite(trace, .init = fixture_init, .fini = fixture_fini, .timeout = 120);

static const struct segment_identity identity = {.pid = 7, .app = "shop"};
static const struct host host = {.identity = &identity};

static void add_sample(struct trace *trace, enum profile_type type, uint32_t sample,
		       uint64_t since_ns, uint64_t time_ns)
{
	trace_add_sample(trace, sample,
			 &(struct event){.type = type,
					 .host = &host,
					 .since_ns = since_ns,
					 .time_ns = time_ns,
					 .tid = 7,
					 .stack = &(struct event_stack){0}});
}

static void add_stacks(struct trace *trace, uint64_t first_ns, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		add_sample(trace, PROFILE_CPU, 0, 0, first_ns + i);
}

/* With one sample, as if the run's journal had restored that. */
static struct profile *new_run(void)
{
	struct profile *run = profile_new();
	uint32_t location = profile_add_marker(run, "work");

	profile_add_sample(run, PROFILE_CPU, profile_add_stack(run, &location, 1),
			   profile_add_tags(run, NULL, 0), (struct profile_values){1, 1});
	run->trace = trace_new();
	return run;
}

/* What the next exporter finds, for profile_free(). */
static struct profile *restored_run(uint64_t committed_ns)
{
	struct profile *run = new_run();

	trace_journal_close(trace_journal_open(fixture.fd, ROOMY_BYTES, run, committed_ns));
	return run;
}

static size_t restored_count(uint64_t committed_ns)
{
	struct profile *run = restored_run(committed_ns);
	size_t count = run->trace->entries.count;

	profile_free(run);
	return count;
}

static void commit(struct trace_journal *journal, uint64_t window_end_ns)
{
	trace_journal_append(journal, window_end_ns);
	trace_journal_compact(journal, window_end_ns);
}

Test(trace, the_pieces_of_a_wait_take_one_entry)
{
	struct trace *trace = trace_new();

	for (uint64_t i = 1; i <= 100; i++)
		add_sample(trace, PROFILE_WALL, 0, i * MS, (i + 1) * MS);
	cr_assert_eq(trace->entries.count, 1);
	cr_assert_eq(trace->entries.items[0].amount, 100 * MS);
	trace_free(trace);
}

Test(trace, it_keeps_the_latest_events_whatever_their_order)
{
	struct trace *trace = trace_new();
	size_t late_count = 0;

	add_stacks(trace, NS_PER_SECOND, TRACE_MAX_ENTRIES / 2);
	add_stacks(trace, 1, TRACE_MAX_ENTRIES);
	cr_assert_leq(trace->entries.count, TRACE_MAX_ENTRIES);
	for (size_t i = 0; i < trace->entries.count; i++)
		late_count += trace->entries.items[i].time_ns >= NS_PER_SECOND;
	cr_assert_eq(late_count, TRACE_MAX_ENTRIES / 2);
	cr_assert_eq(trace->entries.count - late_count, TRACE_MAX_ENTRIES - trace->cut_ns);
	trace_free(trace);
}

Test(trace, the_journal_ends_at_the_last_committed_window)
{
	struct profile *run = new_run();
	struct trace_journal *journal = trace_journal_open(fixture.fd, ROOMY_BYTES, run, 0);

	for (uint64_t window = 1; window <= 3; window++) {
		add_stacks(run->trace, window * MS, 10);
		commit(journal, window);
	}
	trace_journal_close(journal);
	profile_free(run);
	cr_assert_eq(restored_count(3), 30);
	cr_assert_eq(restored_count(2), 20);
	cr_assert_eq(restored_count(3), 20, "the third window was read again from the rings");
}

Test(trace, the_journal_refers_to_no_sample_that_the_run_has_lost)
{
	struct profile *run = new_run();
	struct trace_journal *journal = trace_journal_open(fixture.fd, ROOMY_BYTES, run, 0);

	add_stacks(run->trace, MS, 10);
	commit(journal, 1);
	add_sample(run->trace, PROFILE_CPU, 1, 0, 2 * MS);
	commit(journal, 2);
	trace_journal_close(journal);
	profile_free(run);
	cr_assert_eq(restored_count(2), 10);
}

Test(trace, a_full_or_removed_journal_gets_the_latest_events)
{
	const uint64_t max_bytes = 10000;
	struct profile *run = new_run();
	struct trace_journal *journal = trace_journal_open(fixture.fd, max_bytes, run, 0);
	struct stat file;

	for (uint64_t window = 1; window <= 100; window++) {
		if (window == 100)
			unlink(fixture_path("trace.journal"));
		add_stacks(run->trace, window * 10, 10);
		commit(journal, window);
		cr_assert_eq(stat(fixture_path("trace.journal"), &file), 0);
		cr_assert_leq((uint64_t)file.st_size, max_bytes);
	}
	cr_assert_eq(run->trace->entries.count, 1000);
	trace_journal_close(journal);
	profile_free(run);

	run = restored_run(100);
	cr_assert_gt(run->trace->entries.count, 100);
	cr_assert_eq(run->trace->entries.count, 1009 - run->trace->cut_ns);
	profile_free(run);
}
