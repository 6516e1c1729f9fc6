/*
 * made-profile STACKS FILE...: writes a profile whose contents are known exactly. With 0 stacks it
 * is a small one of 11 s; otherwise it has that many distinct ones, about 32 frames deep.
 */
#include "exporter/model/timeline.h"
#include "exporter/output/files/output.h"
#include "shm/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

#define START_NS (UINT64_C(1700000000) * NS_PER_SECOND)
#define PERIOD_NS (10 * NS_PER_MS)
#define AWKWARD "</script><img src=x onerror=alert(1)><!-- \"'\\\xe2\x80\xa8\xff"

static struct profile *profile;

static uint32_t location(const char *name, uint32_t line)
{
	struct profile_function function = {.name = profile_add_string(profile, name)};

	function.file = profile_add_string(profile, "src/shop.c");
	return profile_add_location(
		profile, PROFILE_NO_MAPPING, 0,
		&(struct profile_line){profile_add_function(profile, &function), line}, 1);
}

/* Adds `count` samples, one a period, starting at period number `first`. */
static void add(uint32_t stack, const char *key, const char *value, uint32_t tid, uint32_t first,
		uint32_t count)
{
	struct profile_values values = {1, PERIOD_NS};
	struct profile_label labels[2];

	labels[0].key = profile_add_string(profile, LABEL_SERVICE_NAME);
	labels[0].value = profile_add_string(profile, "shop</title>");
	labels[1].key = profile_add_string(profile, key);
	labels[1].value = profile_add_string(profile, value);
	uint32_t set = profile_add_label_set(profile, labels, 2);
	for (uint32_t tick = first; tick < first + count; tick++)
		timeline_add(profile->timeline,
			     profile_add_sample(profile, PROFILE_CPU, stack, set, values),
			     (struct timeline_thread){7, tid}, START_NS + tick * PERIOD_NS, values);
}

static uint32_t stack_of(const char *caller, const char *leaf)
{
	uint32_t locations[3];

	locations[0] = location(leaf, 30);
	locations[1] = location(caller, 20);
	locations[2] = location("main", 10);
	return profile_add_stack(profile, locations, 3);
}

static void make_small(void)
{
	uint32_t lost = profile_add_marker(profile, "[lost]");
	uint32_t lost_stack = profile_add_stack(profile, &lost, 1);

	add(stack_of("serve", "parse"), "route", "cart", 7, 0, 400);
	add(stack_of("serve", "serve"), "route", "search", 7, 400, 100);
	add(stack_of("index", "parse"), "route", "search", 8, 500, 300);
	add(stack_of("__proto__", AWKWARD), "__proto__", AWKWARD, 8, 800, 200);
	profile_add_sample(profile, PROFILE_CPU, lost_stack, 0,
			   (struct profile_values){0, NS_PER_SECOND});
}

static void make_large(uint32_t stacks)
{
	uint64_t random = 1;

	for (uint32_t number = 0; profile->stacks.count < stacks; number++) {
		uint32_t locations[40];
		uint32_t depth = 24 + number % 17;
		uint32_t function = 0;

		for (uint32_t i = depth; i-- > 0;) {
			char name[64];

			random = random * 6364136223846793005U + 1442695040888963407U;
			function = (function * 31 + 1 + (uint32_t)(random >> 33) % 7 / 3) % 20011;
			snprintf(name, sizeof name, "shop::service::function_%u", function);
			locations[i] = location(name, function);
		}
		add(profile_add_stack(profile, locations, depth), "route",
		    number % 3 ? "cart" : "search", 7 + number % 16, number / 4, 1);
	}
}

int main(int argc, char **argv)
{
	uint32_t stacks = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 0;
	int status = 0;

	profile = profile_new();
	profile->timeline = timeline_new();
	profile->period = PERIOD_NS;
	if (stacks)
		make_large(stacks);
	else
		make_small();
	for (int i = 2; i < argc; i++)
		status |= output_write(argv[i], profile, NULL, NULL) < 0;
	profile_free(profile);
	return status;
}
