#include "tools/command/doctor/features.h"

#include "shm/ring/layout.h"
#include "shm/settings/text.h"
#include "tools/command/command.h"
#include "tools/command/doctor/probe.h"
#include "tools/command/doctor/report.h"
#include "tools/command/run/interpreters.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct binding {
	const char *language;
	const char *prefix; /* of an extension's file name, before the major version's one digit */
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
		return report(VERDICT_NOTE, topic,
			      "the program itself must use a jemalloc that can profile");
	if (command_find_heap_hooks(library, path, &error) < 0)
		return report(settings->profiles & SEGMENT_PROFILE_HEAP ? VERDICT_FAIL
									: VERDICT_NOTE,
			      topic, "%s", error.text);
	return report(VERDICT_OK, topic, "%s", path);
}

static void check_wall(void)
{
	static const char topic[] = "wall profiles";
	struct error error;

	if (probe_in_child(probe_file, "/proc/thread-self/syscall", &error) < 0)
		report(VERDICT_NOTE, topic, "blocked time will have no stacks (%s)", error.text);
	else if (probe_in_child(probe_file, "/proc/thread-self/schedstat", &error) < 0)
		report(VERDICT_NOTE, topic, "waiting for a CPU can't be told from blocking (%s)",
		       error.text);
	else
		report(VERDICT_OK, topic, "/proc shows where threads wait");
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
		report(VERDICT_OK, binding->language, "frames of %s; others get native frames only",
		       versions.bytes);
	else
		report(VERDICT_NOTE, binding->language,
		       "native frames only; install its headers and build again, or give %s",
		       binding->option);
	free(versions.bytes);
}

int features_check(const struct settings *settings, const char *library)
{
	int failures = check_heap(settings, library);

	check_wall();
	for (size_t i = 0; i < sizeof bindings / sizeof *bindings; i++)
		check_binding(&bindings[i], library);
	return failures;
}
