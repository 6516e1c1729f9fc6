#include "tools/lib/span_table.h"
#include "exporter/model/measure.h"
#include "exporter/output/formats/json_text.h"
#include "shm/base/clock.h"
#include "tools/lib/print.h"

#include <inttypes.h>

static struct amount_text time_at(const json_t *span, const char *key)
{
	return json_is_number(json_object_get(span, key))
		       ? measure_format(measure_weight(PROFILE_WALL), json_number_at(span, key))
		       : (struct amount_text){"?"};
}

/* In local time, and in a form that --from takes. */
static struct amount_text start_of(const json_t *span)
{
	uint64_t start_ns = (uint64_t)json_integer_value(json_object_get(span, "start_ns"));
	time_t seconds = (time_t)(start_ns / NS_PER_SECOND);
	struct amount_text out = {""};
	struct tm local;
	size_t size = localtime_r(&seconds, &local)
			      ? strftime(out.text, sizeof out.text, "%FT%T", &local)
			      : 0;

	snprintf(out.text + size, sizeof out.text - size, ".%03" PRIu64,
		 start_ns % NS_PER_SECOND / NS_PER_MS);
	return out;
}

static void print_row(const json_t *span)
{
	const char *route = json_text_at(span, "route");

	printf("%9s %9s %9s  %-23s %-16s %7.0f", time_at(span, "duration_ns").text,
	       time_at(span, "cpu_ns").text, time_at(span, "waiting_ns").text, start_of(span).text,
	       json_text_at(span, "id"), json_number_at(span, "pid"));
	print_text("  ", *route ? route : "-", "");
	if (json_is_true(json_object_get(span, "nested")))
		fputs(" (nested)", stdout);
	if (json_is_true(json_object_get(span, "open")))
		fputs(" (still open)", stdout);
	putchar('\n');
}

void span_table_print(const json_t *list)
{
	const json_t *spans = json_object_get(list, "slowest");
	double recorded = json_number_at(list, "recorded");

	if (recorded > 0) {
		printf("The slowest %zu of %.0f recorded %s:\n", json_array_size(spans), recorded,
		       recorded == 1 ? "span" : "spans");
		printf("%9s %9s %9s  %-23s %-16s %7s  %s\n", "DURATION", "ON CPU", "WAITING",
		       "START", "ID", "PID", "ROUTE");
	}
	for (size_t i = 0; i < json_array_size(spans); i++)
		print_row(json_array_get(spans, i));
	if (json_number_at(list, "thinned") > 0)
		printf("About %.0f more came in floods, which were thinned at random.\n",
		       json_number_at(list, "thinned"));
	if (json_number_at(list, "lost") > 0)
		printf("The rings had overwritten %.0f spans when they were read.\n",
		       json_number_at(list, "lost"));
}
