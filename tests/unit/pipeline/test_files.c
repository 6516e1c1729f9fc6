/* Finding the file behind a module, and no other. */
#include "exporter/base/file.h"
#include "exporter/source/modules/module_catalog.h"
#include "exporter/source/rings/ring_modules.h"
#include "shm/ring/build_id.h"
#include "tests/unit/pipeline/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* As meson.build gives it to the linker. */
static const uint8_t own_id[] = {0x01, 0x23, 0x45, 0x67, 0x89, 0xab, 0xcd, 0xef};
static uint8_t own_start[4096];
static struct module_catalog catalog;
static struct held_pool pool;
static struct held_files held = {.pool = &pool};

static void set_up(void)
{
	int fd = open("/proc/self/exe", O_RDONLY);

	fixture_init();
	cr_assert_eq(read(fd, own_start, sizeof own_start), sizeof own_start);
	close(fd);
	fixture_write_file("module", own_start, sizeof own_start);
}

static void tear_down(void)
{
	held_files_fini(&held);
	module_catalog_fini(&catalog);
	fixture_fini();
}

TestSuite(files, .init = set_up, .fini = tear_down, .timeout = 120);

static struct reader_module wanted_by_id(const char *path)
{
	struct reader_module wanted = {.entry.build_id_bytes = sizeof own_id};

	memcpy(wanted.entry.build_id, own_id, sizeof own_id);
	snprintf(wanted.path, sizeof wanted.path, "%s", path);
	return wanted;
}

static struct process process_of(uid_t uid)
{
	return (struct process){.user = {uid, uid}};
}

static bool is_opened(const struct reader_module *wanted, struct process process)
{
	struct module *module = module_catalog_get(&catalog, wanted, &process, &held);
	bool opened = module->fd >= 0;

	module_release(module);
	module_catalog_sweep(&catalog);
	return opened;
}

Test(files, a_build_id_is_read_safely_from_any_bytes)
{
	uint8_t id[MODULE_BUILD_ID_BYTES];
	int fd = open(fixture_path("module"), O_RDWR);
	unsigned spoiled = 0;

	cr_assert_eq(build_id_read(fd, id), sizeof own_id);
	cr_assert_arr_eq(id, own_id, sizeof own_id);
	for (off_t at = 0; at < 1200; at++) {
		cr_assert_eq(pwrite(fd, "\xff", 1, at), 1);
		size_t size = build_id_read(fd, id);
		cr_assert_leq(size, sizeof id);
		spoiled += size == 0;
		cr_assert_eq(pwrite(fd, &own_start[at], 1, at), 1);
	}
	cr_assert_gt(spoiled, 0);
	for (off_t size = 1200; size >= 0; size--) {
		cr_assert_eq(ftruncate(fd, size), 0);
		cr_assert(build_id_read(fd, id) == 0 || memcmp(id, own_id, sizeof own_id) == 0);
	}
	close(fd);
}

Test(files, only_a_matching_regular_file_is_opened)
{
	struct reader_module wanted = wanted_by_id(fixture_path("module"));
	struct process process = process_of(geteuid());
	struct stat file;

	cr_assert(is_opened(&wanted, process));
	wanted.entry.build_id[7] ^= 1;
	cr_assert_not(is_opened(&wanted, process));

	wanted.entry.build_id_bytes = 0;
	cr_assert_not(is_opened(&wanted, process), "nothing to check it by");
	cr_assert_eq(stat(wanted.path, &file), 0);
	wanted.entry.file_bytes = sizeof own_start;
	wanted.entry.file_mtime_ns =
		(uint64_t)file.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)file.st_mtim.tv_nsec;
	cr_assert(is_opened(&wanted, process));
	wanted.entry.file_mtime_ns++;
	cr_assert_not(is_opened(&wanted, process));

	cr_assert_eq(mkfifo(fixture_path("fifo"), 0600), 0);
	cr_assert_eq(file_open_regular(fixture.fd, "fifo", 0, &file), -EILSEQ);
	cr_assert_eq(file_open_regular(fixture.fd, ".", 0, &file), -EILSEQ);
}

Test(files, hosts_of_one_user_share_a_file)
{
	struct reader_module first = wanted_by_id("/gone");
	struct reader_module second = wanted_by_id(fixture_path("module"));
	struct process ours = process_of(geteuid());
	struct process theirs = process_of(geteuid() + 1);
	struct module *modules[] = {module_catalog_get(&catalog, &first, &ours, &held), NULL, NULL};

	cr_assert_eq(modules[0]->fd, -1);
	module_catalog_sweep(&catalog);
	modules[1] = module_catalog_get(&catalog, &second, &ours, &held);
	modules[2] = module_catalog_get(&catalog, &first, &theirs, &held);
	cr_assert(modules[1]->fd >= 0 && modules[0]->fd >= 0);
	cr_assert_eq(module_catalog_get(&catalog, &second, &ours, &held), modules[1]);
	module_release(modules[1]);
	cr_assert_eq(modules[2]->fd, -1);
	for (size_t i = 0; i < 3; i++)
		module_release(modules[i]);
}

Test(files, another_users_host_gets_only_what_that_user_can_read)
{
	struct reader_module wanted = wanted_by_id(fixture_path("module"));
	struct process stranger = process_of(geteuid() + 12345);
	char link[64];

	chmod(fixture.path, 0711);
	chmod(wanted.path, 0644);
	cr_assert(is_opened(&wanted, stranger));
	chmod(wanted.path, 0640);
	cr_assert_not(is_opened(&wanted, stranger));
	chmod(wanted.path, 0644);
	chmod(fixture.path, 0700);
	cr_assert_not(is_opened(&wanted, stranger));

	int fd = open(wanted.path, O_RDONLY);
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	wanted = wanted_by_id(link);
	cr_assert_not(is_opened(&wanted, stranger), "a link leads around the closed folder");
	close(fd);
}

Test(files, a_relative_path_is_found_among_the_mappings)
{
	struct segment_identity identity = identity_of("app", (uint32_t)getpid());
	struct reader_module wanted = wanted_by_id("./somewhere/else");
	struct process process;

	identity.pid_namespace = process_own_pid_namespace();
	if (!identity.pid_namespace)
		cr_skip_test("needs /proc");
	process_init(&process, &identity, (struct file_user){geteuid(), getegid()});
	cr_assert_not(is_opened(&wanted, process_of(geteuid())));
	cr_assert(is_opened(&wanted, process));
}

Test(files, a_perf_map_must_be_the_hosts_own)
{
	struct module *module = module_new(MODULE_KIND_JIT, &(struct module_entry){0}, "");
	struct segment_identity identity = identity_of("app", 1);
	/* No process has such a PID, so no real map is touched. */
	struct process process = {.pid = (1 << 30) + getpid(), .user.uid = geteuid() + 1};
	struct ring ring = {.identity = &identity, .process = process};
	struct ring_modules modules = {.ring = &ring};
	char path[64];

	module_table_set(&modules.table, 0, module, 0);
	snprintf(path, sizeof path, "/tmp/perf-%d.map", process.pid);
	close(open(path, O_WRONLY | O_CREAT, 0644));
	ring_modules_find_perf_map(&modules);
	cr_expect_eq(module->fd, -1, "another user's");

	ring.process.user.uid = geteuid();
	identity.flags = SEGMENT_FROM_EXEC;
	identity.start_time_ns += 3600 * NS_PER_SECOND;
	ring_modules_find_perf_map(&modules);
	cr_expect_eq(module->fd, -1, "an earlier process's");

	identity.start_time_ns -= 3600 * NS_PER_SECOND;
	ring_modules_find_perf_map(&modules);
	cr_expect_geq(module->fd, 0);
	unlink(path);
	module_table_fini(&modules.table);
}
