/* Folded stacks, the table of hot functions, and atomic replacement of output files. */
#include "exporter/output/files/output.h"
#include "exporter/output/formats/folded.h"
#include "exporter/output/formats/pprof.h"
#include "exporter/output/formats/summary.h"
#include "shm/base/clock.h"
#include "tests/unit/encode/builder.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/ringprof-test-XXXXXX";
static char text[65536];
static uint32_t labels;

static void set_up(void)
{
	builder_set_up();
	labels = make_labels(WORDS("service_name", "shop"));
	cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static size_t count_files(bool remove_them)
{
	glob_t found;

	glob("*", GLOB_PERIOD, NULL, &found);
	size_t count = found.gl_pathc - 2; /* . and .. */
	for (size_t i = 0; remove_them && i < found.gl_pathc; i++)
		unlink(found.gl_pathv[i]);
	globfree(&found);
	return count;
}

static void tear_down(void)
{
	if (chdir(folder) == 0)
		count_files(true);
	rmdir(folder);
	builder_tear_down();
}

TestSuite(files, .init = set_up, .fini = tear_down);

/* Reads `fd` into `text`, and closes it. */
static size_t read_all(int fd)
{
	ssize_t size = read(fd, text, sizeof text - 1);

	cr_assert_geq(size, 0);
	text[size] = '\0';
	close(fd);
	return (size_t)size;
}

static const char *content_of(const char *path)
{
	read_all(open(path, O_RDONLY));
	return text;
}

static const char *folded(void)
{
	cr_assert_eq(output_write("out.folded", profile, NULL, NULL), 0);
	return content_of("out.folded");
}

static const char *table(size_t max_rows)
{
	FILE *stream = fmemopen(text, sizeof text, "w");

	summary_print(stream, profile, max_rows);
	fclose(stream);
	return text;
}

Test(files, folded_lines_are_root_first_expanded_merged_and_sorted)
{
	for (uint64_t address = 1; address <= 2; address++) {
		uint32_t stack[] = {
			make_location(PROFILE_NO_MAPPING, address, WORDS("inlined", "work")),
			profile_add_marker(profile, "main"),
		};

		add_weight(profile_add_stack(profile, stack, 2), labels, 10);
	}
	add_weight(make_stack(WORDS("main")), labels, 1);
	add_weight(make_stack(WORDS("main")), make_labels(WORDS("a", "b")), 2);
	add_weight(make_stack(WORDS("weightless")), labels, 0);
	cr_assert_str_eq(folded(), "main 3\nmain;work;inlined 20\n");
}

Test(files, a_folded_name_stays_one_frame_on_one_line)
{
	add_weight(make_stack(WORDS("<[u8; 4]>::fmt", "two\r\nlines 9")), labels, 1);
	cr_assert_str_eq(folded(), "two\\x0d\\x0alines 9;<[u8: 4]>::fmt 1\n");
}

Test(files, an_empty_profile_can_be_written_in_every_format)
{
	cr_assert_str_eq(folded(), "");
	cr_assert_str_eq(table(10), "0.0ms of CPU time, 0 samples\n");
	cr_assert_eq(output_write("out.pb.gz", profile, NULL, NULL), 0);
}

Test(files, the_table_ranks_by_self_time_and_counts_recursion_once)
{
	add_weight(make_stack(WORDS("fib", "fib", "main")), labels, 3 * NS_PER_SECOND);
	add_weight(make_stack(WORDS("add", "fib", "main")), labels, 900 * NS_PER_MS);
	add_weight(make_stack(WORDS("main")), labels, 100 * NS_PER_MS);
	cr_assert_str_eq(table(2), "4.00s of CPU time, 3 samples\n"
				   "  self%     self   total%    total  function\n"
				   "  75.0%    3.00s    97.5%    3.90s  fib\n"
				   "  22.5%  900.0ms    22.5%  900.0ms  add\n"
				   "  Too few samples to trust: try --rate 250\n");
}

static const char *last_line(void)
{
	const char *all = table(1);

	return (const char *)memrchr(all, '\n', strlen(all) - 1) + 1;
}

Test(files, the_split_is_of_all_cpu_time_and_absent_when_unknown)
{
	profile_add_sample(profile, PROFILE_CPU, make_stack(WORDS("main")), labels,
			   (struct profile_values){100, NS_PER_SECOND});
	cr_expect_null(strstr(table(1), "kernel"));
	profile->cpu_split = (struct cpu_split){590 * NS_PER_MS, 410 * NS_PER_MS};
	cr_expect_str_eq(last_line(), "  59% in user code, 41% in the kernel\n");
	profile->cpu_split = (struct cpu_split){250 * NS_PER_MS, 0};
	cr_expect_str_eq(last_line(), "  25% in user code, 0% in the kernel, 75% unknown\n");
}

Test(files, the_rate_to_try_follows_from_the_cpu_time)
{
	uint32_t stack = make_stack(WORDS("main"));

	profile->period = 10 * NS_PER_MS;
	add_weight(stack, labels, 2 * NS_PER_MS);
	cr_expect_str_eq(last_line(),
			 "  Too few samples to trust: try --rate 10000, and a longer run\n");
	add_weight(stack, labels, 198 * NS_PER_MS);
	cr_expect_str_eq(last_line(), "  Too few samples to trust: try --rate 4000\n");
}

Test(files, a_high_rate_that_was_not_reached_is_not_raised)
{
	add_weight(make_stack(WORDS("main")), labels, 20 * NS_PER_MS);
	profile->period = NS_PER_SECOND / 1000;
	cr_expect_str_eq(last_line(), "  Too few samples to trust: allow perf events (see ringprof "
				      "doctor --rate 1000), or run longer\n");
	profile->cpu_split = (struct cpu_split){NS_PER_MS, 19 * NS_PER_MS};
	cr_expect_str_eq(last_line(), "  Too few samples to trust: profile a longer run\n");
}

Test(files, the_table_fits_100_columns_and_holds_no_control_characters)
{
	char *name = make_long_name("\x1b[2J\n", 0, 500);

	add_weight(make_stack(WORDS(name)), labels, 30 * 86400 * NS_PER_SECOND);
	free(name);

	const char *row = strchr(strchr(table(10), '\n') + 1, '\n') + 1;
	cr_assert_lt(strcspn(row, "\n"), 100);
	cr_assert_not_null(strstr(row, "  \\x1b[2J\\x0a0xxx"));
	cr_assert_arr_eq(strchr(row, '\n') - 4, "x...\n", 5);
}

Test(files, pprof_files_are_gzipped_and_repeat_byte_for_byte)
{
	struct buffer expected = {0};

	add_weight(make_stack(WORDS("main")), labels, 1);
	pprof_encode(profile, measure_weight(PROFILE_CPU), &expected);
	cr_assert_eq(output_write("out.pb.gz", profile, NULL, NULL), 0);

	struct buffer plain = gunzip((uint8_t *)text, read_all(open("out.pb.gz", O_RDONLY)));
	cr_assert_eq(plain.size, expected.size);
	cr_assert_arr_eq(plain.bytes, expected.bytes, plain.size);
	cr_assert_arr_eq(text + 4, "\0\0\0\0", 4, "the gzip header holds no time");
	buffer_fini(&plain);
	buffer_fini(&expected);
}

Test(files, a_file_is_replaced_atomically_and_keeps_its_mode)
{
	struct stat file;

	add_weight(make_stack(WORDS("main")), labels, 1);
	folded();
	chmod("out.folded", 0640);
	int earlier = open("out.folded", O_RDONLY);
	add_weight(make_stack(WORDS("main")), labels, 1);
	cr_assert_str_eq(folded(), "main 2\n");
	read_all(earlier);
	cr_assert_str_eq(text, "main 1\n");
	cr_assert(stat("out.folded", &file) == 0 && (file.st_mode & ALLPERMS) == 0640);
	cr_assert_eq(count_files(false), 1);
}

Test(files, a_failed_write_keeps_the_old_file_and_no_temporary_one)
{
	struct rlimit earlier;

	add_weight(make_stack(WORDS("main")), labels, 1);
	folded();
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &earlier);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, earlier.rlim_max});

	int result = output_write("out.folded", profile, NULL, NULL);
	setrlimit(RLIMIT_FSIZE, &earlier);
	cr_assert_eq(result, -EFBIG);
	cr_assert_str_eq(content_of("out.folded"), "main 1\n");
	cr_assert_eq(count_files(false), 1);
	cr_assert_eq(output_write("missing/out.folded", profile, NULL, NULL), -ENOENT);
	cr_assert_eq(output_write("out.txt", profile, NULL, NULL), -EINVAL);
}

Test(files, links_and_fifos_are_written_through)
{
	add_weight(make_stack(WORDS("main")), labels, 1);
	cr_assert_eq(symlink("not-there-yet", "link.folded"), 0);
	cr_assert_eq(output_write("./link.folded", profile, NULL, NULL), 0);
	cr_assert_str_eq(content_of("not-there-yet"), "main 1\n");

	cr_assert_eq(mkfifo("fifo.folded", 0600), 0);
	cr_assert_eq(output_write("fifo.folded", profile, NULL, NULL), -ENXIO);

	int fifo = open("fifo.folded", O_RDONLY | O_NONBLOCK);
	cr_assert_eq(output_write("fifo.folded", profile, NULL, NULL), 0);
	read_all(fifo);
	cr_assert_str_eq(text, "main 1\n");
}
