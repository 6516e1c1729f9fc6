#include "exporter/service/alloc_totals.h"
#include "exporter/base/log.h"
#include "exporter/model/profile_copy.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <sys/param.h>

struct app_totals {
	struct naming_target target;
	/* Of the first samples, at the last check for idle stacks. */
	uint64_t *checked_weights;
	uint32_t checked_count;
};

void new_allocs_add(struct new_allocs *allocs, const struct event *event)
{
	const char *app = event->host->identity->app;
	struct window **window = map_at(allocs, app, strlen(app));
	struct event untagged = *event;

	if (!*window)
		*window = window_new();
	untagged.tid = 0;
	untagged.tag_bytes = 0;
	window_add(*window, &untagged);
}

void new_allocs_fini(struct new_allocs *allocs)
{
	for (uint32_t id = 0; id < allocs->keys.count; id++)
		window_free(allocs->items[id]);
	map_fini(allocs);
}

void alloc_totals_fini(struct alloc_totals *totals)
{
	for (uint32_t id = 0; id < totals->keys.count; id++) {
		naming_target_fini(&totals->items[id].target);
		free(totals->items[id].checked_weights);
	}
	map_fini(totals);
}

static struct app_totals *find_app(struct alloc_totals *totals, const char *name)
{
	struct app_totals *app = map_at(totals, name, strlen(name));

	if (!app->target.profile)
		app->target.profile = profile_new();
	return app;
}

static size_t used_bytes(const struct alloc_totals *totals)
{
	size_t bytes = 0;

	for (uint32_t id = 0; id < totals->keys.count; id++) {
		const struct naming_target *target = &totals->items[id].target;

		bytes += sizeof *totals->items + sizeof *target->profile +
			 naming_target_bytes(target) + target->profile->locations.memory_bytes +
			 target->profile->strings.memory_bytes;
	}
	return bytes;
}

static void copy_active_stacks(struct alloc_totals *totals, const char *name,
			       const struct app_totals *from)
{
	const struct profile *profile = from->target.profile;
	AUTO_FREE bool *is_active = memory_zeroed(profile->samples.count, sizeof *is_active);
	bool has_any = false;

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		is_active[id] = id >= from->checked_count ||
				profile->values[id].weight != from->checked_weights[id];
		has_any |= is_active[id];
	}
	if (has_any)
		profile_copy_samples(find_app(totals, name)->target.profile, profile, is_active);
}

/* Otherwise the stacks of old builds and ended processes would keep new ones out for good. */
static void check_for_idle_stacks(struct alloc_totals *totals)
{
	if (used_bytes(totals) > totals->max_bytes) {
		struct alloc_totals old = *totals;

		log_message(
			LOG_WARNING,
			"the totals for /debug/pprof/allocs are full; forgetting the stacks that "
			"have not allocated for %d s",
			ALLOC_TOTALS_IDLE_SECONDS);
		*totals = (struct alloc_totals){.max_bytes = old.max_bytes};
		for (uint32_t id = 0; id < old.keys.count; id++)
			copy_active_stacks(totals, interner_key(&old.keys, id, NULL),
					   &old.items[id]);
		alloc_totals_fini(&old);
	}
	for (uint32_t i = 0; i < totals->keys.count; i++) {
		struct app_totals *app = &totals->items[i];

		app->checked_count = app->target.profile->samples.count;
		app->checked_weights = memory_resize(app->checked_weights, app->checked_count,
						     sizeof *app->checked_weights);
		for (uint32_t id = 0; id < app->checked_count; id++)
			app->checked_weights[id] = app->target.profile->values[id].weight;
	}
}

void alloc_totals_add(struct alloc_totals *totals, const struct new_allocs *allocs,
		      struct symbolizer *symbolizer, const struct rules *rules, uint64_t now_ns)
{
	if (now_ns - totals->checked_ns >= ALLOC_TOTALS_IDLE_SECONDS * NS_PER_SECOND) {
		check_for_idle_stacks(totals);
		totals->checked_ns = now_ns;
	}
	for (uint32_t id = 0; id < allocs->keys.count; id++) {
		struct app_totals *app = find_app(totals, interner_key(&allocs->keys, id, NULL));
		size_t room = totals->max_bytes - MIN(used_bytes(totals), totals->max_bytes);

		app->target.rules = rules;
		app->target.max_bytes = room ? naming_target_bytes(&app->target) + room : 1;
		naming_add_window(symbolizer, allocs->items[id],
				  (struct naming_target *[]){&app->target}, 1);
	}
}

void alloc_totals_copy(const struct alloc_totals *totals, const char *app, struct profile *profile)
{
	for (uint32_t id = 0; id < totals->keys.count; id++) {
		if (*app && strcmp(app, interner_key(&totals->keys, id, NULL)) != 0)
			continue;
		profile_copy_samples(profile, totals->items[id].target.profile, NULL);
		profile->types |= TYPES_MEMORY;
	}
}
