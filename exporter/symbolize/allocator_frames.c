#include "exporter/symbolize/allocator_frames.h"

#include <string.h>

static bool is_allocator(const char *name)
{
	static const char *const prefixes[] = {
		"__rust_alloc",          "__rust_realloc",
		"__rustc::__rust_alloc", "__rustc::__rust_realloc",
		"alloc::alloc::",        "alloc::raw_vec::",
		"ringprof::allocator::",
	};

	if (*name == '<' && strstr(name, " as core::alloc::global::GlobalAlloc>::"))
		return true;
	name += *name == '<';
	for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
		if (*name == *prefixes[i] && strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

/* How many of its lines, from the innermost on, are the allocator's or were called by it. */
static size_t lines_to_cut(const struct profile *profile, const struct profile_location *location)
{
	size_t count = location->line_count;

	while (count > 0 &&
	       !is_allocator(profile_string(
		       profile,
		       profile_function(profile, location->lines[count - 1].function)->name)))
		count--;
	return count;
}

size_t allocator_frames_cut(struct profile *profile, uint32_t *locations, size_t count)
{
	for (size_t end = count; end > 0; end--) {
		const struct profile_location *location =
			profile_location(profile, locations[end - 1]);
		size_t cut = lines_to_cut(profile, location);

		if (cut == 0)
			continue;
		if (cut < location->line_count)
			locations[--end] = profile_add_location(
				profile, location->mapping, location->address,
				location->lines + cut, location->line_count - cut);
		if (end == count)
			break;
		memmove(locations, locations + end, (count - end) * sizeof *locations);
		return count - end;
	}
	return count;
}
