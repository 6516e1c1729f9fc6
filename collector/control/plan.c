#include "collector/control/plan.h"
#include "collector/base/thread_sanitizer.h"
#include "collector/tags/tag_set.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void plan_recording(struct recording_plan *plan, const struct settings *settings,
		    const char *folder, bool from_exec)
{
	uint64_t lanes = settings->ring_max_bytes / WRITER_LANE_BYTES;
	uint32_t least_lanes =
		WRITER_FIRST_LANES *
		(uint32_t)__builtin_popcount(profile_types_in_lanes(settings->profiles));
	struct segment_identity *identity = &plan->identity;
	struct tag_set sets[2];
	size_t current = 0;

	plan->period_ns = NS_PER_SECOND / settings->rate_hz;
	plan->lane_capacity = lanes < least_lanes ? least_lanes : (uint32_t)lanes;
	snprintf(plan->folder, sizeof plan->folder, "%s", folder);
	*identity = (struct segment_identity){
		.flags = settings->labels | SEGMENT_CPU_MODES |
			 (from_exec ? SEGMENT_FROM_EXEC : 0) |
			 (thread_sanitizer_is_here() ? SEGMENT_THREAD_SANITIZER : 0),
		.unwinder = settings->unwinder,
		.max_depth = settings->max_depth,
		.profiles = settings->profiles,
	};
	snprintf(identity->app, sizeof identity->app, "%s",
		 settings->app ? settings->app : program_invocation_short_name);

	sets[current].size = 0;
	for (size_t i = 0; i < settings->tags.count; i++) {
		const struct setting_pair *tag = &settings->tags.items[i];
		struct tag_change change;

		if (tag_change_from_text(&change, tag->key, tag->value) == 0 &&
		    tag_set_apply(&sets[!current], &sets[current], &change) == 0)
			current = !current;
	}
	identity->tag_bytes = (uint32_t)sets[current].size;
	memcpy(identity->tags, sets[current].bytes, identity->tag_bytes);
}
