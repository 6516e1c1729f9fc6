/* `ringprof doctor`: one line for each thing that profiling depends on. */
#include "exporter/ship/shipper.h"
#include "shm/base/clock.h"
#include "shm/session/session.h"
#include "shm/settings/spelling.h"
#include "tools/command/command.h"
#include "tools/command/doctor/features.h"
#include "tools/command/doctor/probe.h"
#include "tools/command/doctor/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <linux/magic.h>

#define ROOMY_BYTES (16U << 20)

static const char usage[] =
	"Usage: ringprof doctor [OPTION]...\n"
	"Checks that profiling can work here, with the settings that `ringprof run` would\n"
	"use, and that the server answers and accepts the credentials. Stores nothing on\n"
	"the server. Exits with 1 when a check fails.\n";

static int check_parts(const struct settings *settings)
{
	struct error error;
	char path[PATH_MAX];
	int failures = 0;

	bool found = command_find_library(path, &error) == 0;
	failures += report(found ? VERDICT_OK : VERDICT_FAIL, "library", "%s",
			   found ? path : error.text);
	found = command_find_exporter(settings, path, &error) == 0;
	failures += report(found ? VERDICT_OK : VERDICT_FAIL, "exporter", "%s",
			   found ? path : error.text);
	return failures;
}

static int describe_runtime_folder(const char *parent)
{
	static const char topic[] = "runtime folder";
	struct statfs space;

	if (statfs(parent, &space) < 0 || space.f_blocks == 0)
		return report(VERDICT_OK, topic, "%s", parent);
	unsigned long long free_bytes = space.f_bavail * (unsigned long long)space.f_bsize;
	if (free_bytes < ROOMY_BYTES)
		return report(VERDICT_NOTE, topic,
			      "%s has only %llu MiB free; each process needs 1 MiB or more", parent,
			      free_bytes >> 20);
	if (space.f_type != TMPFS_MAGIC)
		return report(VERDICT_NOTE, topic,
			      "%s is not a tmpfs, so samples cause writes to disk", parent);
	return report(VERDICT_OK, topic, "%s, %llu MiB free", parent, free_bytes >> 20);
}

static int check_runtime_folder(const struct settings *settings)
{
	struct error error;
	char folder[PATH_MAX];

	if (session_create(settings->runtime_dir, folder, &error) < 0)
		return report(VERDICT_FAIL, "runtime folder", "%s", error.text);
	int result = probe_in_child(probe_ring, folder, &error);
	session_remove(folder);
	*strrchr(folder, '/') = '\0';
	if (result < 0)
		return report(VERDICT_FAIL, "runtime folder", "can't make a ring in %s: %s", folder,
			      error.text);
	return describe_runtime_folder(folder);
}

static int check_timers(const struct settings *settings)
{
	struct error error;
	struct timespec tick;

	if (probe_in_child(probe_cpu_timer, NULL, &error) < 0)
		return report(VERDICT_FAIL, "CPU timers",
			      "%s; sampling needs timer_create and timer_settime", error.text);
	if (clock_getres(CLOCK_MONOTONIC_COARSE, &tick) < 0 || tick.tv_nsec <= 0)
		return report(VERDICT_OK, "CPU timers", "they work");
	unsigned tick_hz = (unsigned)((NS_PER_SECOND + tick.tv_nsec / 2) / tick.tv_nsec);
	if (settings->rate_hz > tick_hz)
		return report(VERDICT_NOTE, "CPU timers",
			      "the kernel ticks at %u Hz, so a rate of %u Hz gives heavier "
			      "samples, not more",
			      tick_hz, settings->rate_hz);
	return report(VERDICT_OK, "CPU timers", "they work; the kernel ticks at %u Hz", tick_hz);
}

/* From /proc, since a filter may forbid asking by prctl. -1 when unknown. */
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

	report(VERDICT_OK, "seccomp", "%s; ringprof needs no perf events and no ptrace",
	       mode < 0 ? "unknown" : state);
	if (probe_in_child(probe_memory_read, NULL, &error) < 0)
		report(VERDICT_NOTE, "memory reads",
		       "process_vm_readv is denied (%s); ringprof works without it", error.text);
	else
		report(VERDICT_OK, "memory reads", "process_vm_readv is allowed");
}

static int check_server(const struct settings *settings)
{
	struct error error;

	if (!settings->server)
		return report(VERDICT_OK, "server", "none is set, so profiles go to files");
	if (shipper_probe(settings, &error) < 0)
		return report(VERDICT_FAIL, "server", "%s", error.text);
	if (*error.text)
		report(VERDICT_NOTE, "server", "%s", error.text);
	return report(VERDICT_OK, "server", "%s answers, and accepts our requests",
		      settings->server);
}

static int examine(struct settings *settings)
{
	struct error error;
	char library[PATH_MAX];
	int failures = 0;
	bool valid = settings_load_environment(settings, SCOPE_ALL, &error) == 0;

	if (!valid)
		failures += report(VERDICT_FAIL, "settings", "%s", error.text);
	else if (!settings->enabled)
		report(VERDICT_NOTE, "settings", "profiling is turned off (RINGPROF_ENABLED)");
	else
		report(VERDICT_OK, "settings", "all are valid");
	for (char *const *cursor = environ; spelling_next_stray_variable(&cursor, &error);)
		report(VERDICT_NOTE, "variables", "%s", error.text);
	failures += check_parts(settings);
	failures += check_runtime_folder(settings);
	failures += check_timers(settings);
	check_seccomp();
	if (command_find_library(library, &error) == 0)
		failures += features_check(settings, library);
	if (valid)
		failures += check_server(settings);
	return failures > 0;
}

int doctor_main(char **argv)
{
	struct settings settings;

	settings_init(&settings);
	int result = command_read_flags(&settings, usage, &argv);
	int status = result < 0 ? EXIT_USAGE : 0;
	if (result == 0 && argv[0]) {
		say("doctor takes only options; to check a server, give --server URL");
		status = EXIT_USAGE;
	} else if (result == 0) {
		status = examine(&settings);
	}
	settings_fini(&settings);
	return status;
}
