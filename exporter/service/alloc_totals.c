#include "exporter/service/alloc_totals.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"
#include "exporter/model/profile_copy.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* A hash table by application. */
struct new_allocs {
	UT_hash_handle hh;
	char app[SEGMENT_APP_BYTES];
	struct window *window;
};

struct app_totals {
	UT_hash_handle hh;
	char app[SEGMENT_APP_BYTES];
	struct naming_target target;
	/* Of the first samples, at the last check for idle stacks. */
	uint64_t *checked_weights;
	uint32_t checked_count;
};

void new_allocs_add(struct new_allocs **allocs, const struct event *event)
{
	const char *app = event->host->identity->app;
	struct event untagged = *event;
	struct new_allocs *item;

	HASH_FIND_STR(*allocs, app, item);
	if (!item) {
		item = memory_zeroed(1, sizeof *item);
		item->window = window_new();
		snprintf(item->app, sizeof item->app, "%s", app);
		HASH_ADD_STR(*allocs, app, item);
	}
	untagged.tid = 0;
	untagged.tag_bytes = 0;
	window_add(item->window, &untagged);
}

void new_allocs_free(struct new_allocs *allocs)
{
	struct new_allocs *next = allocs;

	HASH_CLEAR(hh, allocs);
	for (struct new_allocs *item; (item = next);) {
		next = item->hh.next;
		window_free(item->window);
		free(item);
	}
}

static void free_app(struct app_totals *app)
{
	naming_target_fini(&app->target);
	free(app->checked_weights);
	free(app);
}

void alloc_totals_fini(struct alloc_totals *totals)
{
	struct app_totals *next = totals->apps;

	HASH_CLEAR(hh, totals->apps);
	for (struct app_totals *app; (app = next);) {
		next = app->hh.next;
		free_app(app);
	}
}

static struct app_totals *find_app(struct alloc_totals *totals, const char *name)
{
	struct app_totals *app;

	HASH_FIND_STR(totals->apps, name, app);
	if (!app) {
		app = memory_zeroed(1, sizeof *app);
		app->target.profile = profile_new();
		snprintf(app->app, sizeof app->app, "%s", name);
		HASH_ADD_STR(totals->apps, app, app);
	}
	return app;
}

static size_t used_bytes(const struct alloc_totals *totals)
{
	size_t bytes = 0;

	for (const struct app_totals *app = totals->apps; app; app = app->hh.next)
		bytes += sizeof *app + sizeof *app->target.profile +
			 naming_target_bytes(&app->target) +
			 app->target.profile->locations.memory_bytes +
			 app->target.profile->strings.memory_bytes;
	return bytes;
}

static void copy_active_stacks(struct alloc_totals *totals, const struct app_totals *from)
{
	const struct profile *profile = from->target.profile;
	bool *is_active = memory_zeroed(profile->samples.count, sizeof *is_active);
	bool has_any = false;

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		is_active[id] = id >= from->checked_count ||
				profile->values[id].weight != from->checked_weights[id];
		has_any |= is_active[id];
	}
	if (has_any)
		profile_copy_samples(find_app(totals, from->app)->target.profile, profile,
				     is_active);
	free(is_active);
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
		totals->apps = NULL;
		for (const struct app_totals *app = old.apps; app; app = app->hh.next)
			copy_active_stacks(totals, app);
		alloc_totals_fini(&old);
	}
	for (struct app_totals *app = totals->apps; app; app = app->hh.next) {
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
	for (; allocs; allocs = allocs->hh.next) {
		struct app_totals *app = find_app(totals, allocs->app);
		size_t room = totals->max_bytes - MIN(used_bytes(totals), totals->max_bytes);

		app->target.rules = rules;
		app->target.max_bytes = room ? naming_target_bytes(&app->target) + room : 1;
		naming_add_window(symbolizer, allocs->window,
				  (struct naming_target *[]){&app->target}, 1);
	}
}

void alloc_totals_copy(const struct alloc_totals *totals, const char *app, struct profile *profile)
{
	for (const struct app_totals *each = totals->apps; each; each = each->hh.next) {
		if (*app && strcmp(app, each->app) != 0)
			continue;
		profile_copy_samples(profile, each->target.profile, NULL);
		profile->types |= TYPES_MEMORY;
	}
}
