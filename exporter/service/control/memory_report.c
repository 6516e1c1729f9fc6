#include "exporter/service/control/memory_report.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/control/memory_figures.h"
#include "shm/base/clock.h"

#define HOW_TO_GATHER "run it with --memory-telemetry on, or RINGPROF_MEMORY_TELEMETRY=on"

static json_t *object_in(json_t *parent, const char *name)
{
	if (!json_object_get(parent, name))
		json_object_set_new(parent, name, json_object());
	return json_object_get(parent, name);
}

static void add_time(json_t *object, uint64_t time_ns)
{
	if (object && time_ns)
		json_object_set_new(object, "captured_at_unix_ms",
				    json_from_count(time_ns / NS_PER_MS));
}

static void add_section(json_t *report, const struct figure_section *section,
			const struct memory_figures *figures)
{
	for (const struct named_figure *named = section->figures; named->name; named++)
		if (figures_have(figures, named->figure))
			json_object_set_new(
				object_in(section->parent ? object_in(report, section->parent)
							  : report,
					  section->name),
				named->name, json_from_count(figures->values[named->figure]));
}

static const char *capture_mode_name(uint32_t mode)
{
	switch (mode) {
	case UNWINDER_EH_FRAME:
		return "eh-frame";
	case UNWINDER_FRAME_POINTER:
		return "frame-pointer";
	case UNWINDER_LIBUNWIND:
		return "libunwind";
	case HEAP_CAPTURED_BY_JEMALLOC:
		return "jemalloc";
	default:
		return NULL;
	}
}

static const char *why_no_allocator(const struct memory_reading *reading)
{
	const struct memory_figures *allocator = &reading->groups[MEMORY_ALLOCATOR];

	if (allocator->flags & MEMORY_TURNED_OFF)
		return "The program has memory-telemetry off.";
	if (allocator->flags & MEMORY_FROM_OUTSIDE)
		return reading->groups[MEMORY_PROCESS].known
			       ? "Only the program can ask its allocator. For those "
				 "figures, " HOW_TO_GATHER "."
			       : "The program gathers no figures, and can't be seen from here. To "
				 "have it gather them, " HOW_TO_GATHER ".";
	if (allocator->flags & MEMORY_TOO_SLOW)
		return "glibc holds up malloc while it counts free blocks, so for a heap like this "
		       "it is not asked. To have it asked anyway, " HOW_TO_GATHER ".";
	if (allocator->kind == ALLOCATOR_KIND_OTHER)
		return "The allocator is none of glibc's, jemalloc and mimalloc, and gives no "
		       "figures.";
	return allocator->time_ns ? NULL : "The program has not gathered its figures yet.";
}

static void add_notes(json_t *report, const struct memory_reading *reading)
{
	const char *note = why_no_allocator(reading);
	json_t *notes = json_array();

	if (note)
		json_array_append_new(notes, json_string(note));
	if (!reading->groups[MEMORY_HEAP].known)
		json_array_append_new(notes, json_string("For the live heap, run the program with "
							 "--profile cpu,heap."));
	if (reading->groups[MEMORY_CGROUP].time_ns && !reading->groups[MEMORY_CGROUP].known)
		json_array_append_new(notes, json_string("No memory cgroup is in sight."));
	json_object_set_new(report, "notes", notes);
}

json_t *memory_report(const struct segment_identity *identity, const struct memory_reading *reading)
{
	const struct memory_figures *groups = reading->groups;
	const char *allocator = allocator_kind_name(groups[MEMORY_ALLOCATOR].kind);
	const char *mode = capture_mode_name(groups[MEMORY_HEAP].kind);
	json_t *report = control_describe_host(identity);

	add_time(report, reading_time_ns(reading));
	if (mode)
		json_object_set_new(report, "capture_mode", json_string(mode));
	if (allocator)
		json_object_set_new(object_in(report, "allocator"), "kind", json_string(allocator));
	for (const struct figure_section *section = figure_sections; section->name; section++)
		add_section(report, section, &groups[section->group]);

	json_t *cgroup = json_object_get(report, "cgroup");
	if (cgroup)
		json_object_set_new(cgroup, "version", json_from_count(groups[MEMORY_CGROUP].kind));
	if (cgroup && groups[MEMORY_CGROUP].flags & MEMORY_UNLIMITED)
		json_object_set_new(cgroup, "unlimited", json_true());
	add_time(json_object_get(report, "pprof"), groups[MEMORY_HEAP].time_ns);
	add_time(json_object_get(report, "allocator"), groups[MEMORY_ALLOCATOR].time_ns);
	add_time(json_object_get(report, "smaps"), groups[MEMORY_PROCESS].time_ns);
	add_time(cgroup, groups[MEMORY_CGROUP].time_ns);
	add_notes(report, reading);
	return report;
}
