#include "exporter/service/alloc_totals.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"
#include "exporter/model/profile_copy.h"
#include "exporter/service/tap.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* A table by the tap's application. */
struct new_allocs {
	UT_hash_handle hh;
	struct tap tap;
};

struct app_totals {
	UT_hash_handle hh;
	char app[SEGMENT_APP_BYTES];
	struct profile *profile;
	struct label_table labels;
	/* Of the first samples, at the last check for idle stacks. */
	uint64_t *checked_weights;
	uint32_t checked_count;
};

void new_allocs_add(struct new_allocs **allocs, struct source *source,
		    const struct window_entry *entry)
{
	struct window_entry untagged = *entry;
	struct reader_record record;
	struct new_allocs *item;

	HASH_FIND_STR(*allocs, source->identity->app, item);
	if (!item) {
		item = memory_zeroed(1, sizeof *item);
		item->tap = (struct tap){.window = window_new(), .types = TYPE_BIT(PROFILE_ALLOC)};
		snprintf(item->tap.app, sizeof item->tap.app, "%s", source->identity->app);
		HASH_ADD_STR(*allocs, tap.app, item);
	}
	if (entry->record) {
		record = *entry->record;
		record.header.tid = 0;
		record.header.tag_bytes = 0;
		untagged.record = &record;
	}
	tap_add(&item->tap, source, &untagged);
}

void new_allocs_free(struct new_allocs *allocs)
{
	struct new_allocs *next = allocs;

	HASH_CLEAR(hh, allocs);
	for (struct new_allocs *item; (item = next);) {
		next = item->hh.next;
		tap_fini(&item->tap);
		window_free(item->tap.window);
		free(item);
	}
}

static void free_app(struct app_totals *app)
{
	profile_free(app->profile);
	label_table_fini(&app->labels);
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
		app->profile = profile_new();
		snprintf(app->app, sizeof app->app, "%s", name);
		HASH_ADD_STR(totals->apps, app, app);
	}
	return app;
}

/* What a naming_target's max_bytes is compared with. */
static size_t stack_bytes(const struct profile *profile)
{
	return profile->stacks.memory_bytes + profile->samples.memory_bytes;
}

static size_t used_bytes(const struct alloc_totals *totals)
{
	size_t bytes = 0;

	for (const struct app_totals *app = totals->apps; app; app = app->hh.next)
		bytes += sizeof *app + sizeof *app->profile + stack_bytes(app->profile) +
			 app->profile->locations.memory_bytes + app->profile->strings.memory_bytes;
	return bytes;
}

static void copy_active_stacks(struct alloc_totals *totals, const struct app_totals *from)
{
	const struct profile *profile = from->profile;
	bool *is_active = memory_zeroed(profile->samples.count, sizeof *is_active);
	bool has_any = false;

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		is_active[id] = id >= from->checked_count ||
				profile->values[id].weight != from->checked_weights[id];
		has_any |= is_active[id];
	}
	if (has_any)
		profile_copy_samples(find_app(totals, from->app)->profile, profile, is_active);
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
		app->checked_count = app->profile->samples.count;
		app->checked_weights = memory_resize(app->checked_weights, app->checked_count,
						     sizeof *app->checked_weights);
		for (uint32_t id = 0; id < app->checked_count; id++)
			app->checked_weights[id] = app->profile->values[id].weight;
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
		struct app_totals *app = find_app(totals, allocs->tap.app);
		size_t room = totals->max_bytes - MIN(used_bytes(totals), totals->max_bytes);
		struct naming_target target = {
			.profile = app->profile,
			.labels = &app->labels,
			.max_bytes = room ? stack_bytes(app->profile) + room : 1,
			.rules = rules,
		};

		naming_add_window(symbolizer, allocs->tap.window, &target, 1);
	}
}

void alloc_totals_copy(const struct alloc_totals *totals, const char *app, struct profile *profile)
{
	for (const struct app_totals *each = totals->apps; each; each = each->hh.next) {
		if (*app && strcmp(app, each->app) != 0)
			continue;
		profile_copy_samples(profile, each->profile, NULL);
		profile->types |= TYPES_MEMORY;
	}
}
