/* `ringprof doctor`: one line for each thing that profiling depends on. */
#include "exporter/options/spelling.h"
#include "exporter/ship/shipper.h"
#include "shm/base/clock.h"
#include "shm/base/task_clock.h"
#include "shm/ring/layout.h"
#include "shm/session/session.h"
#include "shm/settings/text.h"
#include "tools/command/subcommands.h"
#include "tools/lib/installation.h"
#include "tools/lib/probe.h"
#include "tools/lib/run/interpreters.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#define ROOMY_BYTES (16U << 20)

enum check_result {
	CHECK_OK,
	CHECK_NOTE,
	CHECK_FAIL,
};

/* Prints the line of one check. Returns 1 for a failure, so that callers can count them. */
static __attribute__((format(printf, 3, 4))) int report(enum check_result result, const char *topic,
							const char *format, ...)
{
	static const char *const words[] = {"ok", "note", "FAIL"};
	va_list arguments;

	printf("%-5s %-15s ", words[result], topic);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	fflush(stdout);
	return result == CHECK_FAIL;
}

static int check_parts(const struct settings *settings)
{
	struct error error;
	char path[PATH_MAX];
	int failures = 0;

	bool found = installation_find_library(path, &error) == 0;
	failures +=
		report(found ? CHECK_OK : CHECK_FAIL, "library", "%s", found ? path : error.text);
	found = installation_find_exporter(settings, path, &error) == 0;
	failures +=
		report(found ? CHECK_OK : CHECK_FAIL, "exporter", "%s", found ? path : error.text);
	return failures;
}

static int describe_runtime_folder(const char *parent)
{
	static const char topic[] = "runtime folder";
	struct statfs space;

	if (statfs(parent, &space) < 0 || space.f_blocks == 0)
		return report(CHECK_OK, topic, "%s", parent);
	unsigned long long free_bytes = space.f_bavail * (unsigned long long)space.f_bsize;
	if (free_bytes < ROOMY_BYTES)
		return report(CHECK_NOTE, topic,
			      "%s has only %llu MiB free; each process needs 1 MiB or more", parent,
			      free_bytes >> 20);
	if (space.f_type != TMPFS_MAGIC)
		return report(CHECK_NOTE, topic,
			      "%s is not a tmpfs, so samples cause writes to disk", parent);
	return report(CHECK_OK, topic, "%s, %llu MiB free", parent, free_bytes >> 20);
}

static int check_runtime_folder(const struct settings *settings)
{
	struct error error;
	char folder[PATH_MAX];

	if (session_create(settings->runtime_dir, folder, &error) < 0)
		return report(CHECK_FAIL, "runtime folder", "%s", error.text);
	int result = probe_in_child(probe_ring, folder, &error);
	session_remove(folder);
	*strrchr(folder, '/') = '\0';
	if (result < 0)
		return report(CHECK_FAIL, "runtime folder", "can't make a ring in %s: %s", folder,
			      error.text);
	return describe_runtime_folder(folder);
}

static unsigned kernel_tick_hz(void)
{
	uint64_t tick_ns = task_clock_kernel_tick_ns();

	return (unsigned)((NS_PER_SECOND + tick_ns / 2) / tick_ns);
}

static int check_timers(void)
{
	struct error error;

	if (probe_in_child(probe_cpu_timer, NULL, &error) < 0)
		return report(CHECK_FAIL, "CPU timers",
			      "%s; sampling needs timer_create and timer_settime", error.text);
	return report(CHECK_OK, "CPU timers", "they work; the kernel ticks at %u Hz",
		      kernel_tick_hz());
}

/* Like the collector, this leaves perf events alone unless the rate needs them. */
static void check_perf_events(const struct settings *settings)
{
	static const char topic[] = "perf events";
	unsigned tick_hz = kernel_tick_hz();
	struct error error;
	char rate[16];

	snprintf(rate, sizeof rate, "%u", settings->rate_hz);
	if (settings->rate_hz <= tick_hz)
		report(CHECK_OK, topic, "not needed up to %u Hz; to check them, give --rate 4000",
		       tick_hz);
	else if (probe_in_child(probe_perf_event, rate, &error) < 0)
		report(CHECK_NOTE, topic, "a rate of %s Hz gives heavier samples, not more: %s",
		       rate, error.text);
	else
		report(CHECK_OK, topic, "they work at %s Hz", rate);
}

/* Reads /proc, because a filter may forbid prctl. Returns -1 if the mode is unknown. */
static long seccomp_mode(void)
{
	static const char label[] = "Seccomp:";
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	long mode = -1;

	if (!status)
		return mode;
	while (fgets(line, sizeof line, status))
		if (strncmp(line, label, strlen(label)) == 0)
			mode = strtol(line + strlen(label), NULL, 10);
	fclose(status);
	return mode;
}

static void check_seccomp(void)
{
	struct error error;
	long mode = seccomp_mode();
	const char *state = mode > 0 ? "a filter is on" : "no filter";

	report(CHECK_OK, "seccomp", "%s; ringprof needs no perf events and no ptrace",
	       mode < 0 ? "unknown" : state);
	if (probe_in_child(probe_memory_read, NULL, &error) < 0)
		report(CHECK_NOTE, "memory reads",
		       "process_vm_readv is denied (%s); ringprof works without it", error.text);
	else
		report(CHECK_OK, "memory reads", "process_vm_readv is allowed");
}

static const struct binding {
	const char *language;
	const char *prefix; /* of an extension's file name; the major version's one digit follows */
	const char *option;
} bindings[] = {
	{"Python", "_native.cpython-", "-Dpythons"},
	{"Ruby", "ringprof_", "-Drubies"},
};

static int check_heap(const struct settings *settings, const char *library)
{
	static const char topic[] = "heap profiles";
	struct error error;
	char path[PATH_MAX];

	if (settings_use_jemalloc(settings))
		return report(CHECK_NOTE, topic,
			      "the program itself must use a jemalloc that can profile");
	if (installation_find_heap_hooks(library, path, &error) < 0)
		return report(settings->profiles & SEGMENT_PROFILE_HEAP ? CHECK_FAIL : CHECK_NOTE,
			      topic, "%s", error.text);
	return report(CHECK_OK, topic, "%s", path);
}

static void check_wall(void)
{
	static const char topic[] = "wall profiles";
	struct error error;

	if (probe_in_child(probe_file, "/proc/thread-self/syscall", &error) < 0)
		report(CHECK_NOTE, topic, "blocked time will have no stacks (%s)", error.text);
	else if (probe_in_child(probe_file, "/proc/thread-self/schedstat", &error) < 0)
		report(CHECK_NOTE, topic, "waiting for a CPU can't be told from blocking (%s)",
		       error.text);
	else
		report(CHECK_OK, topic, "/proc shows where threads wait");
}

static void list_versions(const struct binding *binding, const char *folder,
			  struct text_buffer *list)
{
	size_t prefix_bytes = strlen(binding->prefix);
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, versionsort);

	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (strncmp(name, binding->prefix, prefix_bytes) == 0 &&
		    text_is_digit(name[prefix_bytes]) && text_ends_with(name, ".so")) {
			const char *major = name + prefix_bytes;
			const char *minor = major + 1 + (major[1] == '_');

			text_append(list, list->size ? ", " : "");
			text_append_bytes(list, major, 1);
			text_append(list, ".");
			text_append_bytes(list, minor, strspn(minor, "0123456789"));
		}
		free(entries[i]);
	}
	free(entries);
}

static void check_binding(const struct binding *binding, const char *library)
{
	struct text_buffer versions = {0};
	char folder[PATH_MAX];

	if (interpreters_find_binding(binding->language, library, folder))
		list_versions(binding, folder, &versions);
	if (versions.size)
		report(CHECK_OK, binding->language, "frames of %s; others get native frames only",
		       versions.bytes);
	else
		report(CHECK_NOTE, binding->language,
		       "native frames only; install its headers and build again, or give %s",
		       binding->option);
	free(versions.bytes);
}

/* What is needed beyond CPU profiles of native code. Something missing is a failure only if the
 * settings ask for that profile. */
static int check_features(const struct settings *settings, const char *library)
{
	int failures = check_heap(settings, library);

	check_wall();
	for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++)
		check_binding(&bindings[i], library);
	return failures;
}

static int check_server(const struct settings *settings)
{
	struct error error;

	if (!settings->server)
		return report(CHECK_OK, "server", "none is set, so profiles go to files");
	if (shipper_probe(settings, &error) < 0)
		return report(CHECK_FAIL, "server", "%s", error.text);
	if (*error.text)
		report(CHECK_NOTE, "server", "%s", error.text);
	return report(CHECK_OK, "server", "%s answers, and accepts our requests", settings->server);
}

static int doctor_main(const struct command_line *line)
{
	struct settings *settings = line->settings;
	struct error error;
	char library[PATH_MAX];
	int failures = 0;

	if (line->operand_count)
		return print_failure(
			EXIT_USAGE,
			"doctor takes only options; to check a server, give --server URL");

	bool valid = settings_load_environment(settings, SCOPE_ALL, &error) == 0;

	if (!valid)
		failures += report(CHECK_FAIL, "settings", "%s", error.text);
	else if (!settings->enabled)
		report(CHECK_NOTE, "settings", "profiling is turned off (RINGPROF_ENABLED)");
	else
		report(CHECK_OK, "settings", "all are valid");
	for (char *const *cursor = environ; spelling_next_stray_variable(&cursor, &error);)
		report(CHECK_NOTE, "variables", "%s", error.text);
	failures += check_parts(settings);
	failures += check_runtime_folder(settings);
	failures += check_timers();
	check_perf_events(settings);
	check_seccomp();
	if (installation_find_library(library, &error) == 0)
		failures += check_features(settings, library);
	if (valid)
		failures += check_server(settings);
	return failures > 0;
}

const struct command doctor_subcommand = {
	.name = "doctor",
	.summary = "Check that profiling can work here, and that the server answers",
	.usage = "[OPTION]...",
	.description =
		"Checks that profiling can work here, with the settings that `ringprof run` would\n"
		"use, and that the server answers and accepts the credentials. Stores nothing on\n"
		"the server. Exits with 1 when a check fails.\n",
	.options = all_settings_options,
	.epilogue = all_settings_epilogue,
	.advice = all_settings_advice,
	.max_operands = SIZE_MAX,
	.operand_ends_options = true,
	.run = doctor_main,
};
