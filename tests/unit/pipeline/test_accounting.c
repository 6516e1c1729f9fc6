/* A profile adds up to the CPU time of its process. */
#include "exporter/source/proc/process.h"
#include "exporter/source/rings/exec_chain.h"
#include "tests/unit/pipeline/fixture.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLACK_NS (2 * PERIOD_NS + 20 * MS)

TestSuite(accounting, .init = fixture_init, .fini = fixture_fini, .timeout = 120);

static struct segment_writer simple_ring(void)
{
	struct segment_identity identity = identity_of("app", 7);

	return ring_create(&identity);
}

Test(accounting, time_in_flight_waits_for_the_hosts_end)
{
	struct segment_writer writer = simple_ring();

	writer.header->status.threads = 3;
	writer.header->status.cpu_seen_ns = 1000 * MS;
	ring_add(&writer, PERIOD_NS, 0);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 1000 * MS - 3 * SLACK_NS);

	writer_close(&writer);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 1000 * MS);
	cr_assert_eq(marker_weight(fixture.window, MARKER_UNSAMPLED), 1000 * MS - PERIOD_NS);
}

Test(accounting, a_late_heavy_record_pays_back_the_advance_even_after_a_restart)
{
	struct segment_writer writer = simple_ring();

	writer.header->status.cpu_seen_ns = 1000 * MS;
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 1000 * MS - SLACK_NS);

	fixture_restart();
	ring_add(&writer, PERIOD_NS, 0);
	ring_add(&writer, 1000 * MS, RECORD_UNSAMPLED);
	writer.header->status.cpu_seen_ns = 1000 * MS + PERIOD_NS;
	writer_close(&writer);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], SLACK_NS + PERIOD_NS);
	cr_assert_eq(marker_weight(fixture.window, MARKER_UNSAMPLED), SLACK_NS);
}

Test(accounting, any_mix_of_sampled_and_blocked_threads_adds_up)
{
	uint64_t random = 88172645463325252U;

	for (int trial = 0; trial < 200; trial++) {
		uint64_t uncovered[4] = {0};
		struct cpu_account account = {0};
		uint64_t used = 0;
		uint64_t accounted = 0;

		for (int step = 0; step < 500; step++) {
			random = random * 6364136223846793005U + 1442695040888963407U;
			size_t thread = random >> 62;
			uint64_t spent = (random >> 20) % PERIOD_NS;
			bool blocks_signals = thread < 2 && (random >> 50) % 32;

			used += spent;
			uncovered[thread] += spent;
			if (!blocks_signals && uncovered[thread] >= PERIOD_NS) {
				accounted += cpu_account_add_record(&account, uncovered[thread],
								    PERIOD_NS);
				uncovered[thread] = 0;
			}
			cpu_account_raise_used(&account, used);
			if (step % 7 == 0)
				accounted += cpu_account_add_unsampled(&account, 4 * SLACK_NS);
			cr_assert_leq(accounted, used);
		}
		cr_assert_eq(accounted + cpu_account_add_unsampled(&account, 0), used);
	}
}

Test(accounting, overwritten_and_dropped_records_are_lost_once)
{
	struct segment_writer writer = simple_ring();

	for (int i = 0; i < 5000; i++)
		ring_add(&writer, MS, 0);
	writer_count(&writer, COUNTER_DROPPED_RECORDS, 2);
	writer_count(&writer, COUNTER_DROPPED_CPU_NS, 2 * MS);
	writer.header->status.cpu_seen_ns = 5002 * MS;
	fixture_complete();
	writer_close(&writer);
	fixture_complete();

	uint64_t kept = 2 * RECORD_MAX_BYTES / (sizeof(struct record_header) + 8);
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], 5002 * MS);
	cr_assert_eq(marker_weight(fixture.window, MARKER_LOST), (5002 - kept) * MS);
}

/* Program number `link` of a chain starts at 100 ms times that, and has samples for 30 ms. */
static void run_link_in(uint64_t pid_namespace, uint32_t pid, uint64_t link)
{
	struct segment_identity identity = identity_of("app", pid);

	identity.pid_namespace = pid_namespace;
	identity.flags = link ? SEGMENT_FROM_EXEC : 0; /* the first is a forked child */
	identity.cpu_at_start_ns = link * 100 * MS;
	struct segment_writer writer = ring_create(&identity);
	ring_add(&writer, 30 * MS, 0);
	if (link == 4)
		writer.header->status.state = SEGMENT_EXITED;
	writer_close(&writer);
}

static void run_link(uint32_t pid, uint64_t link)
{
	run_link_in(0, pid, link);
}

/* Runs a chain of five programs 32 times, each with a PID of its own from `pid` on. The bits of
 * `without_proc` say which programs have no /proc to tell them their PID namespace. */
static void check_chains(uint32_t pid, uint32_t without_proc)
{
	/* Ids are random, and so is the order of the listing. The bits say where windows close. */
	for (uint32_t closes = 0; closes < 32; closes++) {
		uint64_t before_ns = fixture.window->weights[PROFILE_CPU];

		for (uint64_t link = 0; link <= 4; link++) {
			run_link_in(without_proc & 1U << link ? 0 : 77, pid + closes, link);
			if (closes & 1U << link) {
				fixture_complete();
				ring_folder_remove_dead(
					fixture.rings,
					ring_folder_status(fixture.rings)->window_number);
			}
		}
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU] - before_ns, 430 * MS,
			     "with the bits %#x and %#x", without_proc, closes);
	}
}

Test(accounting, an_exec_chain_counts_once_however_its_rings_are_found)
{
	check_chains(100, 0);
	check_chains(200, 31);
}

Test(accounting, a_guess_follows_an_exec_chain_to_where_there_is_no_proc_and_back)
{
	ring_folder_guess_execs(fixture.rings);
	for (uint32_t without_proc = 0; without_proc < 32; without_proc++)
		check_chains(100 + 32 * without_proc, without_proc);
}

Test(accounting, the_same_pid_in_another_namespace_inherits_nothing)
{
	static const uint64_t namespaces[][2] = {{77, 78}, {77, 0}, {0, 78}};

	/* The first ring is either closed or still open when the second is found. */
	for (uint32_t round = 0; round < 6; round++) {
		run_link_in(namespaces[round / 2][0], 100 + round, 1); /* killed */
		if (round % 2)
			fixture_complete();
		run_link_in(namespaces[round / 2][1], 100 + round, 3);
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU], (round + 1) * (130 + 330) * MS,
			     "in round %u", round);
	}
}

Test(accounting, a_neighbour_with_the_same_pid_spoils_no_exec_chain)
{
	ring_folder_guess_execs(fixture.rings);
	/* Each bit says whether one of the three rings lacks its namespace. */
	for (uint32_t unknown = 0; unknown < 8; unknown++) {
		run_link_in(unknown & 1 ? 0 : 77, 100 + unknown, 2);
		fixture_complete();
		run_link_in(unknown & 2 ? 0 : 78, 100 + unknown, 1);
		fixture_complete();
		run_link_in(unknown & 4 ? 0 : 77, 100 + unknown, 3);
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU], (unknown + 1) * (330 + 130) * MS,
			     "in round %u", unknown);
	}
}

Test(accounting, a_link_without_a_namespace_is_not_taken_by_a_process_that_began_after_it)
{
	ring_folder_guess_execs(fixture.rings);
	run_link_in(0, 1, 1); /* killed */
	fixture_complete();
	run_link_in(77, 1, 0);
	fixture_complete();
	run_link_in(77, 1, 4);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], (130 + 430) * MS);
}

Test(accounting, a_link_without_a_namespace_is_taken_once_at_most)
{
	ring_folder_guess_execs(fixture.rings);
	/* The bits say which of the containers are found before the next one starts. */
	for (uint32_t closes = 0; closes < 8; closes++) {
		run_link_in(0, 100 + closes, 1);
		for (uint64_t container = 0; container < 3; container++) {
			if (closes & 1U << container)
				fixture_complete();
			run_link_in(77 + container, 100 + closes, 4);
		}
		fixture_complete();
		/* One may have gone on from it. The others can't have. */
		cr_assert_eq(fixture.window->weights[PROFILE_CPU], MS * (closes + 1) * 3 * 430,
			     "in round %u", closes);
	}
}

Test(accounting, a_link_that_a_neighbour_has_guessed_still_serves_its_own_process)
{
	ring_folder_guess_execs(fixture.rings);
	run_link_in(77, 1, 1);
	fixture_complete();
	run_link_in(0, 1, 4);
	fixture_complete();

	uint64_t before_ns = fixture.window->weights[PROFILE_CPU];
	run_link_in(77, 1, 4);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU] - before_ns, (430 - 130) * MS);
}

/* The first ring of PID 1, which ends after that much time. */
static void run_first_link_in(uint64_t pid_namespace, uint64_t used_ns)
{
	struct segment_identity identity = identity_of("app", 1);

	identity.pid_namespace = pid_namespace;
	struct segment_writer writer = ring_create(&identity);

	ring_add(&writer, used_ns, 0);
	writer_close(&writer);
	fixture_complete();
}

Test(accounting, a_neighbour_whose_own_link_is_nearly_as_high_leaves_the_guessed_one)
{
	ring_folder_guess_execs(fixture.rings);
	run_first_link_in(77, 295 * MS);
	run_first_link_in(0, 310 * MS);
	run_link_in(77, 1, 3);
	fixture_complete();

	/* Its clock is behind the neighbour's, so only its own link fits. */
	struct segment_identity identity = identity_of("app", 1);
	uint64_t before_ns = fixture.window->weights[PROFILE_CPU];

	identity.flags = SEGMENT_FROM_EXEC;
	identity.cpu_at_start_ns = 299 * MS;
	struct segment_writer writer = ring_create(&identity);

	ring_add(&writer, 30 * MS, 0);
	writer_close(&writer);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU] - before_ns, 30 * MS);
}

Test(accounting, no_link_is_guessed_that_reaches_past_the_start_of_the_ring)
{
	ring_folder_guess_execs(fixture.rings);
	run_first_link_in(0, 200 * MS);
	run_link_in(77, 1, 1);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], (200 + 130) * MS);
}

Test(accounting, a_running_ring_is_a_predecessor_only_in_a_known_namespace)
{
	for (uint32_t is_known = 0; is_known < 2; is_known++) {
		struct segment_identity identity = identity_of("app", 100 + is_known);
		uint64_t before_ns = fixture.window->weights[PROFILE_CPU];

		identity.pid_namespace = is_known ? 77 : 0;
		struct segment_writer writer = ring_create(&identity);

		ring_add(&writer, 30 * MS, 0);
		run_link_in(identity.pid_namespace, identity.pid, 1);
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU] - before_ns,
			     (is_known ? 130 : 30 + 130) * MS);
		writer_close(&writer);
	}
}

/* Containers that run in turn get the same PIDs, and the same inode for their namespace. */
Test(accounting, a_closed_ring_reaches_only_into_a_process_that_started_before_it)
{
	uint64_t before_ns = clock_ns(CLOCK_BOOTTIME);

	run_link_in(77, 1, 1);
	fixture_complete();

	uint64_t after_ns = clock_ns(CLOCK_BOOTTIME);
	struct process_id same = {77, 1}, elsewhere = {78, 1};
	cr_assert_eq(ring_folder_rings_of(fixture.rings, same, before_ns).reach_ns, 130 * MS);
	cr_assert_eq(ring_folder_rings_of(fixture.rings, same, after_ns).reach_ns, 0);
	cr_assert_eq(ring_folder_rings_of(fixture.rings, elsewhere, before_ns).reach_ns, 0);
}

Test(accounting, a_pid_used_again_inherits_nothing)
{
	run_link(9, 4);
	fixture_complete();
	run_link(9, 4);
	run_link(10, 3); /* killed */
	fixture_complete();
	run_link(10, 1);
	fixture_complete();
	cr_assert_eq(fixture.window->weights[PROFILE_CPU], (430 + 430 + 330 + 130) * MS);
}

static void burn_until(uint64_t cpu_ns)
{
	while (clock_ns(CLOCK_PROCESS_CPUTIME_ID) < cpu_ns)
		;
}

static struct segment_writer own_ring(uint64_t pid_namespace)
{
	struct segment_identity identity = identity_of("app", (uint32_t)getpid());

	identity.pid_namespace = pid_namespace;
	identity.flags = SEGMENT_FROM_EXEC;
	identity.cpu_at_start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	return ring_create(&identity);
}

/* Returns the CPU time of a child that made `rings` one after another, wrote no sample and was
 * killed. The folder has been read while it was a zombie. */
static uint64_t read_zombie(int rings, enum segment_state last_state)
{
	uint64_t pid_namespace = process_own_pid_namespace();
	siginfo_t info;

	if (!pid_namespace)
		cr_skip_test("needs /proc");
	pid_t pid = fork();
	if (pid == 0) {
		for (int i = 1; i <= rings; i++) {
			struct segment_writer writer = own_ring(pid_namespace);

			writer.header->status.state = i == rings ? last_state : SEGMENT_RUNNING;
			burn_until((uint64_t)i * 50 * MS);
			writer_close(&writer);
		}
		kill(getpid(), SIGKILL);
	}
	cr_assert_eq(waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT), 0);
	fixture_complete();

	uint64_t cpu_ns = process_cpu_ns(&(struct process){.pid = pid});
	waitpid(pid, NULL, 0);
	cr_assert_geq(cpu_ns, (uint64_t)rings * 50 * MS);
	return cpu_ns;
}

Test(accounting, a_zombies_clock_goes_to_its_last_ring_alone)
{
	uint64_t cpu_ns = read_zombie(3, SEGMENT_RUNNING);

	/* The clock of a zombie may still run for the instant before its last switch. */
	cr_assert_leq(fixture.window->weights[PROFILE_CPU], cpu_ns);
	cr_assert_gt(fixture.window->weights[PROFILE_CPU], cpu_ns - 25 * MS);
}

Test(accounting, time_after_a_pause_is_not_counted)
{
	uint64_t cpu_ns = read_zombie(1, SEGMENT_PAUSED);

	cr_assert_lt(fixture.window->weights[PROFILE_CPU], cpu_ns / 2);
}

Test(accounting, a_live_clock_is_read_only_in_our_own_pid_namespace)
{
	uint64_t pid_namespace = process_own_pid_namespace();

	if (!pid_namespace)
		cr_skip_test("needs /proc");
	for (int foreign = 0; foreign < 2; foreign++) {
		struct segment_writer writer = own_ring(pid_namespace + (uint64_t)foreign);

		fixture_complete();
		uint64_t before_ns = fixture.window->weights[PROFILE_CPU];
		burn_until(clock_ns(CLOCK_PROCESS_CPUTIME_ID) + 2 * SLACK_NS);
		fixture_complete();
		if (foreign)
			cr_assert_eq(fixture.window->weights[PROFILE_CPU], before_ns);
		else
			cr_assert_geq(fixture.window->weights[PROFILE_CPU], before_ns + SLACK_NS);
		writer.header->status.state = SEGMENT_STOPPED;
		writer_close(&writer);
	}
}

/* Exits with 0 if it finds the id of a child that it may not inspect, and none once that is gone.
 */
static void identify_guarded_child(void)
{
	struct process_id id;
	char path[32];

	if ((geteuid() == 0 && setuid(65534) < 0) || prctl(PR_SET_DUMPABLE, 0) < 0)
		_exit(1);

	pid_t child = fork();
	if (child == 0)
		_exit(pause());
	if (child < 0)
		_exit(2);
	snprintf(path, sizeof path, "/proc/%d/ns/pid", (int)child);

	bool is_found = access(path, F_OK) < 0 && process_read_id(child, &id) &&
			id.pid == (uint32_t)child &&
			id.pid_namespace == process_own_pid_namespace();
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	_exit(is_found && !process_read_id(child, &id) ? 0 : 3);
}

Test(accounting, a_process_that_we_may_not_inspect_is_still_known_to_share_our_namespace)
{
	int status;

	if (!process_own_pid_namespace())
		cr_skip_test("needs /proc");

	pid_t child = fork();
	if (child == 0)
		identify_guarded_child();
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert_eq(status, 0, "status %#x", status);
}

static void remember_link(struct exec_chains *chains, uint32_t pid)
{
	exec_chains_remember(chains, &(struct segment_identity){.pid = pid, .pid_namespace = 5},
			     800 * MS);
}

static void renew_link(struct exec_chains *chains, uint32_t pid, uint64_t start_ns)
{
	exec_chains_renew(chains, (struct process_id){.pid = pid, .pid_namespace = 5}, start_ns);
}

static uint64_t take_link(struct exec_chains *chains, uint32_t pid)
{
	struct segment_identity next = {
		.pid = pid, .pid_namespace = 5, .cpu_at_start_ns = 900 * MS};

	return exec_chains_take(chains, &next);
}

Test(accounting, only_a_renewed_link_outlasts_thousands_of_newer_ones)
{
	struct exec_chains chains = {0};

	remember_link(&chains, 7);
	remember_link(&chains, 8);
	for (uint32_t pid = 100; pid < 10000; pid++) {
		remember_link(&chains, pid);
		if (pid % 2000 == 0)
			renew_link(&chains, 7, 0);
	}
	cr_assert_eq(take_link(&chains, 7), 800 * MS);
	cr_assert_eq(take_link(&chains, 8), 0);
	/* A link that a ring has taken does not come back. */
	renew_link(&chains, 7, 0);
	cr_assert_eq(take_link(&chains, 7), 0);
	exec_chains_fini(&chains);
}

Test(accounting, an_old_link_expires_unless_its_own_process_renews_it)
{
	struct exec_chains chains = {0};
	uint64_t start_ns = clock_ns(CLOCK_BOOTTIME);

	for (uint32_t pid = 7; pid <= 9; pid++)
		remember_link(&chains, pid);
	for (size_t i = 0; i < chains.count; i++)
		chains.items[i].remembered_ns -= 3600 * NS_PER_SECOND;
	renew_link(&chains, 7, start_ns);
	renew_link(&chains, 8, clock_ns(CLOCK_BOOTTIME) + MS); /* a later process with its PID */
	cr_assert_eq(take_link(&chains, 7), 800 * MS);
	cr_assert_eq(take_link(&chains, 8), 0);
	cr_assert_eq(take_link(&chains, 9), 0);
	exec_chains_fini(&chains);
}
