/* The public calls that start, stop, pause and query profiling. */
#include "collector/base/last_error.h"
#include "collector/base/process.h"
#include "collector/control/launch.h"
#include "collector/control/profiler.h"
#include "collector/control/samplers.h"
#include "collector/control/sibling.h"
#include "collector/interpose/late.h"
#include "collector/ringprof.h"
#include "shm/base/memory_limits.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* A larger size is garbage, not a struct from a later release. */
#define MAX_STRUCT_BYTES 4096
/* The bindings put this before the name of a setting that their SDK has a default for. */
#define SDK_DEFAULT "sdk-default:"

static int not_started(void)
{
	return last_error_set_fixed(-ESRCH, "profiling has not been started in this process");
}

static int copy_options(const struct ringprof_options *given, struct ringprof_options *options)
{
	if (given->size < sizeof given->size || given->size > MAX_STRUCT_BYTES)
		return last_error_set_fixed(-EINVAL,
					    "options.size must be sizeof(struct ringprof_options)");
	for (size_t i = sizeof *options; i < given->size; i++)
		if (((const uint8_t *)given)[i])
			return last_error_set_fixed(
				-E2BIG, "the options set a field that ringprof " RINGPROF_VERSION
					" does not know");
	memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
	return 0;
}

typedef int setter(struct settings *settings, const char *name, const char *value,
		   struct error *error);

static int set_named(struct settings *settings, setter *set, const char *text, struct error *error)
{
	size_t name_bytes = strcspn(text, "=");
	char name[64];

	/* Don't quote the text in the error: it may be a secret whose name was left off. */
	if (!text[name_bytes] || name_bytes >= sizeof name)
		return error_set(error, -EINVAL, "each of options.settings must be name=value");
	snprintf(name, sizeof name, "%.*s", (int)name_bytes, text);
	return set(settings, name, text + name_bytes + 1, error);
}

static int load_settings(struct settings *settings, const struct ringprof_options *options,
			 struct error *error)
{
	char rate[16];
	char interval[16];
	const char *fields[][2] = {
		{"app", options->app},
		{"server", options->server},
		{"output", options->output},
		{"tags", options->tags},
		{"rate", options->rate_hz ? rate : NULL},
		{"interval", options->interval_ms ? interval : NULL},
	};
	int result = 0;

	snprintf(rate, sizeof rate, "%u", options->rate_hz);
	snprintf(interval, sizeof interval, "%ums", options->interval_ms);
	for (size_t i = 0; result == 0 && i < sizeof fields / sizeof *fields; i++)
		if (fields[i][1] && fields[i][1][0])
			result = settings_set(settings, fields[i][0], fields[i][1], error);
	for (const char *const *text = options->settings; result == 0 && text && *text; text++)
		if (!text_starts_with(*text, SDK_DEFAULT))
			result = set_named(settings, settings_set, *text, error);
	if (result == 0)
		result = settings_load_environment(settings, SCOPE_ALL, error);
	for (const char *const *text = options->settings; result == 0 && text && *text; text++)
		if (text_starts_with(*text, SDK_DEFAULT))
			result = set_named(settings, settings_set_default,
					   *text + strlen(SDK_DEFAULT), error);
	if (result == 0 && settings->enabled && !settings_have_destination(settings))
		return error_set(
			error, -EINVAL,
			"the profile has nowhere to go: give a server, an output or a sidecar, in "
			"the "
			"options or as RINGPROF_SERVER, RINGPROF_OUTPUT or RINGPROF_SIDECAR");
	return result;
}

/* Set when the options say enabled=off, so that the calls which follow succeed as well. */
static bool started_as_disabled;

static int start(const struct ringprof_options *given)
{
	struct ringprof_options options = {0};
	struct error error;
	struct settings settings;

	if (profiler_unwinder())
		return last_error_set_fixed(-EALREADY, "profiling has been started already");
	/* Its environment comes from a less privileged user, and names a program to run and files
	 * to write. */
	if (getauxval(AT_SECURE))
		return last_error_set_fixed(
			-EPERM, "a setuid, setgid or file-capability program can't be profiled");
	int result = given ? copy_options(given, &options) : 0;
	if (result < 0)
		return result;

	settings_init(&settings);
	result = load_settings(&settings, &options, &error);
	started_as_disabled = result == 0 && !settings.enabled;
	if (result < 0)
		last_error_set(result, "%s", error.text);
	else if (settings.enabled && settings.sidecar)
		result = sibling_use_sidecar(&settings, false);
	else if (settings.enabled)
		result = sibling_start(&settings, false);
	if (result == 0)
		late_interpose();
	settings_fini(&settings);
	return memory_limit_as_errno(result);
}

static int run_exclusively(int (*call)(const struct ringprof_options *),
			   const struct ringprof_options *options)
{
	if (!launch_once())
		return 0;
	if (!process_is_ours())
		return last_error_set_fixed(-ENOTSUP,
					    "this process was made by vfork or clone, or has "
					    "a seccomp filter that forbids profiling");

	int saved_errno = errno;
	int cancel_state = launch_lock_control();
	int result = started_as_disabled && call != start ? 0 : call(options);
	launch_unlock_control(cancel_state);
	errno = saved_errno;
	return result;
}

static int flush(const struct ringprof_options *unused)
{
	(void)unused;
	if (!profiler_unwinder())
		return not_started();
	profiler_flush();
	return sibling_flush();
}

static int stop(const struct ringprof_options *unused)
{
	if (launch_started_profiling())
		return profiler_unwinder() ? flush(unused) : 0;
	samplers_run(STEP_BEFORE_END);
	return profiler_unwinder() ? sibling_stop() : not_started();
}

static int pause_sampling(const struct ringprof_options *unused)
{
	(void)unused;
	return profiler_set_paused(true) < 0 ? not_started() : 0;
}

static int resume_sampling(const struct ringprof_options *unused)
{
	(void)unused;
	return profiler_set_paused(false) < 0 ? not_started() : 0;
}

int ringprof_start(const struct ringprof_options *options)
{
	return launch_once() && launch_started_profiling() ? 0 : run_exclusively(start, options);
}

int ringprof_stop(void)
{
	return run_exclusively(stop, NULL);
}

int ringprof_flush(void)
{
	return run_exclusively(flush, NULL);
}

int ringprof_pause(void)
{
	return run_exclusively(pause_sampling, NULL);
}

int ringprof_resume(void)
{
	return run_exclusively(resume_sampling, NULL);
}

int ringprof_counters(struct ringprof_counters *counters)
{
	struct ringprof_counters all = {0};

	if (!counters || counters->size < sizeof counters->size ||
	    counters->size > MAX_STRUCT_BYTES)
		return last_error_set_fixed(
			-EINVAL, "counters.size must be sizeof(struct ringprof_counters)");
	if (launch_once() && !started_as_disabled &&
	    (!process_is_ours() || profiler_read_counters(&all) < 0))
		return not_started();
	all.size = counters->size;
	memset(counters, 0, all.size);
	memcpy(counters, &all, all.size < sizeof all ? all.size : sizeof all);
	return 0;
}

const char *ringprof_unwinder(void)
{
	static const char *const names[] = {
		[UNWINDER_EH_FRAME] = "eh-frame",
		[UNWINDER_FRAME_POINTER] = "frame-pointer",
		[UNWINDER_LIBUNWIND] = "libunwind",
	};

	return names[profiler_unwinder()];
}

const char *ringprof_version(void)
{
	return RINGPROF_VERSION;
}
