#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/model/timeline.h"
#include "exporter/output/formats/pprof.h"
#include "exporter/ship/run_journal.h"
#include "tests/unit/pipeline/fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOMY_BYTES (1 << 24)

struct exporter {
	struct naming_target *target;
	struct profile *run;
	struct run_journal *journal;
	struct checkpoint_summary summary;
	uint64_t missing_ns;
};

TestSuite(run_journal, .init = fixture_init, .fini = fixture_fini, .timeout = 120);

static struct exporter start(struct checkpoint_summary committed, uint64_t max_bytes)
{
	struct exporter exporter = {.target = memory_zeroed(1, sizeof *exporter.target),
				    .run = profile_new(),
				    .summary = committed};
	struct checkpoint_summary restored;

	exporter.target->profile = exporter.run;
	exporter.run->timeline = timeline_new();
	exporter.journal =
		run_journal_open(fixture.fd, max_bytes, exporter.target, &committed, &restored);
	exporter.missing_ns = committed.weights[PROFILE_CPU] - restored.weights[PROFILE_CPU];
	return exporter;
}

static void stop(struct exporter *exporter)
{
	run_journal_close(exporter->journal);
	naming_target_fini(exporter->target);
	free(exporter->target);
}

static void add_sample(struct profile *run, uint32_t window, uint32_t functions)
{
	struct profile_values values = {1, MS};
	char name[32];

	snprintf(name, sizeof name, "function%u", window % functions);
	uint32_t location = profile_add_marker(run, name);
	uint32_t id = profile_add_sample(run, PROFILE_CPU, profile_add_stack(run, &location, 1),
					 profile_add_label_set(run, &(struct profile_label){0}, 0),
					 values);
	timeline_add(run->timeline, id, (struct timeline_thread){1, window % 3},
		     (window + 1) * (20 * MS), values);
}

static void add_window(struct exporter *exporter, uint32_t functions, bool commits)
{
	add_sample(exporter->run, (uint32_t)exporter->summary.window_end_ns++, functions);
	exporter->summary.weights[PROFILE_CPU] += MS;
	run_journal_append(exporter->journal, &exporter->summary);
	if (commits)
		run_journal_compact(exporter->journal, &exporter->summary);
}

static void assert_same(const struct profile *left, const struct profile *right)
{
	struct buffer encoded[2] = {0};

	pprof_encode(left, measure_weight(PROFILE_CPU), &encoded[0]);
	pprof_encode(right, measure_weight(PROFILE_CPU), &encoded[1]);
	cr_assert_eq(encoded[0].size, encoded[1].size);
	cr_assert_arr_eq(encoded[0].bytes, encoded[1].bytes, encoded[0].size);
	buffer_fini(&encoded[0]);
	buffer_fini(&encoded[1]);
	cr_assert_eq(timeline_bucket_count(left->timeline), timeline_bucket_count(right->timeline));
	cr_assert_eq(left->timeline->cells.count, right->timeline->cells.count);
	for (uint32_t id = 0; id < left->timeline->cells.count; id++) {
		cr_assert_arr_eq(timeline_cell(left->timeline, id),
				 timeline_cell(right->timeline, id), sizeof(struct timeline_key));
		cr_assert_eq(left->timeline->values[id].weight, right->timeline->values[id].weight);
	}
}

static uint64_t journal_bytes(void)
{
	struct stat file;

	cr_assert_eq(fstatat(fixture.fd, "run.journal", &file, 0), 0);
	return (uint64_t)file.st_size;
}

Test(run_journal, successors_get_what_was_committed_and_no_more)
{
	static const uint64_t bounds[] = {ROOMY_BYTES, 60000};

	for (size_t i = 0; i < 2; i++) {
		struct exporter exporter = start((struct checkpoint_summary){0}, bounds[i]);
		struct profile *expected = profile_new();

		expected->timeline = timeline_new();
		for (uint32_t window = 0; window < 1000; window++) {
			add_window(&exporter, 50, true);
			add_sample(expected, window, 50);
			cr_assert_leq(journal_bytes(), bounds[i] < 200000 ? bounds[i] : 200000);
			if (window % 97)
				continue;

			struct checkpoint_summary committed = exporter.summary;
			add_window(&exporter, 7, false);
			stop(&exporter);
			exporter = start(committed, bounds[i]);
			cr_assert_eq(exporter.missing_ns, 0);
			assert_same(exporter.run, expected);
		}
		stop(&exporter);
		profile_free(expected);
	}
}

Test(run_journal, what_a_full_or_cut_journal_lacks_is_reported_exactly)
{
	struct exporter exporter = start((struct checkpoint_summary){0}, 4096);
	int fd = openat(fixture.fd, "run.journal", O_WRONLY);

	log_set_level(LOG_OFF);
	for (int window = 0; window < 100; window++)
		add_window(&exporter, 100, true);

	struct checkpoint_summary committed = exporter.summary;
	for (int round = 0; round < 2; round++) {
		stop(&exporter);
		exporter = start(committed, 4096);
		cr_assert_eq(exporter.run->samples.count * MS + exporter.missing_ns, 100 * MS);
		cr_assert_gt(exporter.missing_ns, 0);
		cr_assert_eq(exporter.run->samples.count > 0, round == 0);
		close(fd);
		fd = openat(fixture.fd, "run.journal", O_WRONLY);
		cr_assert_eq(ftruncate(fd, 200), 0);
	}
	close(fd);
	stop(&exporter);
}

/* The bytes in use at the one stack that the fixtures have. */
static uint64_t bytes_in_use(struct exporter *exporter)
{
	live_heap_merge(&exporter->target->heap, exporter->run);
	return profile_total(exporter->run, PROFILE_INUSE).weight;
}

/* Each fixture has two records. At one stack they hold 100 bytes of a process that ended, 20 of a
 * stopped one whose lineage is 0x1234, and 110 that a forked one inherited. They also hold 3 ms of
 * CPU time, in two cells of a timeline. */
Test(run_journal, every_released_version_opens_whole_and_can_be_continued)
{
	static const char *const paths[] = {FIXTURES "/run-v1.journal", FIXTURES "/run-v2.journal"};

	for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
		struct checkpoint_summary committed = {2, {3 * MS, 0, 0, 120}};
		uint8_t bytes[4096];
		int fd = open(paths[i], O_RDONLY | O_CLOEXEC);
		ssize_t size = read(fd, bytes, sizeof bytes);

		close(fd);
		cr_assert_gt(size, 0);
		fixture_write_file("run.journal", bytes, (size_t)size);
		for (uint64_t round = 0; round < 3; round++) {
			struct exporter exporter = start(committed, ROOMY_BYTES);

			cr_assert_eq(exporter.missing_ns, 0);
			cr_assert_eq(profile_total(exporter.run, PROFILE_CPU).weight,
				     (3 + round) * MS);
			cr_assert_eq(exporter.run->timeline->cells.count, 2 + round);
			cr_assert_eq(
				profile_sample(exporter.run,
					       timeline_cell(exporter.run->timeline, 0)->sample)
					->type,
				PROFILE_CPU);
			cr_assert_eq(bytes_in_use(&exporter), round < 2 ? 120 : 110);
			if (round == 1)
				live_heap_forget(&exporter.target->heap, HOLDER_STOPPED, 0x1234);
			add_window(&exporter, 1, true);
			committed = exporter.summary;
			stop(&exporter);
		}
	}
}
