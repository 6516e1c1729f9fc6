#include "tools/lib/top_table.h"
#include "exporter/base/memory.h"
#include "exporter/model/function_names.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "tools/lib/print.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define PLAIN ""
#define BOLD "\033[1m"
#define INVERSE "\033[7m"
#define KEYS "a all   h by host   t by tag (again: the next)   space hold   q quit"
#define HEADING_ROWS 2
#define FIGURE_COLUMNS 27 /* before a function's name */
#define MIN_GROUP_ROWS 4  /* a gap, a title and two functions */

struct page {
	FILE *stream;
	const struct top_layout *layout;
	int rows_left;
	const struct measure *measure;
};

static __attribute__((format(printf, 3, 4))) void print_line(struct page *page, const char *style,
							     const char *format, ...)
{
	const struct top_layout *layout = page->layout;
	char text[2048];
	va_list arguments;

	if (page->rows_left <= 0)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	if (layout->on_screen)
		fprintf(page->stream, "\033[%d;1H\033[2K%s", layout->rows - page->rows_left + 1,
			style);
	page->rows_left--;
	if (layout->on_screen && strcmp(style, INVERSE) == 0)
		columns_print_padded(page->stream, text, layout->columns);
	else
		columns_print(page->stream, text, layout->columns, true);
	fputs(layout->on_screen ? "\033[m" : "\n", page->stream);
}

static double percent(double part, double whole)
{
	return whole > 0 ? 100 * part / whole : 0;
}

struct load_text {
	char text[64];
};

static struct load_text describe_load(const struct page *page, const json_t *group, double seconds)
{
	const struct measure *measure = page->measure;
	const struct profile_type_info *info = &profile_type_table[measure->type];
	double amount = json_number_at(group, control_top_keys(measure).group);
	struct load_text load;

	if (measure->type == PROFILE_CPU)
		snprintf(load.text, sizeof load.text, "%.1f%% of a core", percent(amount, seconds));
	else if (!info->weighs_bytes)
		snprintf(load.text, sizeof load.text, "%.1f threads",
			 percent(amount, seconds) / 100);
	else
		snprintf(load.text, sizeof load.text, "%s%s %c%s",
			 measure_format(measure, amount).text, measure->is_count ? " objects" : "",
			 tolower(*info->label), info->label + 1);
	return load;
}

static void print_title(struct page *page, const json_t *group, double seconds)
{
	const char *value = json_text_at(group, "value");
	const char *tag = page->layout->tag;
	const char *id = strchr(value, ' ');
	struct load_text load = describe_load(page, group, seconds);

	print_line(page, PLAIN, "%s", "");
	if (tag && *value)
		print_line(page, BOLD, "%17s: %s=%s", load.text, tag, value);
	else if (tag)
		print_line(page, BOLD, "%17s: without %s", load.text, tag);
	else if (id)
		print_line(page, BOLD, "%17s: %s (pid %.*s, id%s)", load.text,
			   json_text_at(group, "app"), (int)(id - value), value, id);
	else
		print_line(page, BOLD, "%17s: other hosts", load.text);
}

/* Returns the function's name, for free(). If it ends in a location in parentheses and is too wide,
 * the name itself is shortened, so that the screen's edge doesn't cut off the location. */
static char *fit_name(const json_t *function, int columns)
{
	char *name = memory_copy_string(json_text_at(function, "name"));
	const char *place = json_text_at(function, "place");
	size_t ending_bytes = strlen(place) + strlen(" ()");

	if (!*place || columns < (int)strlen("...") || strlen(name) <= (size_t)columns ||
	    strlen(name) <= ending_bytes)
		return name;
	name[strlen(name) - ending_bytes] = '\0';

	char *fitted = function_name_shortened(name, place, (size_t)columns);
	free(name);
	return fitted;
}

static void print_functions(struct page *page, const json_t *group, int max_rows)
{
	const json_t *functions = json_object_get(group, "functions");
	struct top_keys keys = control_top_keys(page->measure);
	double whole = json_number_at(group, keys.group);

	for (int i = 0; i < max_rows && (size_t)i < json_array_size(functions); i++) {
		const json_t *function = json_array_get(functions, i);
		double self = json_number_at(function, keys.self);
		struct amount_text amount = measure_format(page->measure, self * keys.unit);
		AUTO_FREE char *name = fit_name(function, page->layout->columns - FIGURE_COLUMNS);

		print_line(page, PLAIN, "%6.1f%% %6.1f%% %9s  %s", percent(self, whole),
			   percent(json_number_at(function, keys.total), whole), amount.text, name);
	}
}

static void print_groups(struct page *page, const json_t *ranking, double seconds)
{
	const json_t *groups = json_object_get(ranking, "groups");
	int count = (int)json_number_at(ranking, "group_count");
	int listed = (int)json_array_size(groups);
	int shown = listed;

	if (count > listed || listed * MIN_GROUP_ROWS > page->rows_left)
		shown = (page->rows_left - 1) / MIN_GROUP_ROWS;
	if (shown > listed)
		shown = listed;
	for (int i = 0; i < shown; i++) {
		int share = (page->rows_left - (shown < count)) / (shown - i);

		print_title(page, json_array_get(groups, i), seconds);
		print_functions(page, json_array_get(groups, i), share - 2);
	}
	if (shown < count)
		print_line(page, PLAIN, "and %d more, each less busy", count - shown);
}

static void print_reply(struct page *page, const json_t *reply)
{
	const struct top_layout *layout = page->layout;
	const json_t *all =
		json_array_get(json_object_get(json_object_get(reply, "all"), "groups"), 0);
	const json_t *hosts = json_object_get(reply, "hosts");
	double seconds = json_number_at(reply, "seconds");
	double busy = json_number_at(hosts, "group_count");
	const struct measure *named = measure_named(json_text_at(reply, "type"));
	char duration[32] = "";

	page->measure = named ? named : measure_weight(PROFILE_CPU);
	if (!profile_type_table[page->measure->type].is_gauge)
		snprintf(duration, sizeof duration, " over %.1f s", seconds);
	print_line(page, BOLD, "%s%s, in %.0f %shost%s%s%s", describe_load(page, all, seconds).text,
		   duration, busy, page->measure->type == PROFILE_CPU ? "busy " : "",
		   busy == 1 ? "" : "s", layout->tag || layout->by_host ? ", by " : "",
		   layout->tag       ? layout->tag
		   : layout->by_host ? "host"
				     : "");
	print_line(page, INVERSE, "  self%%  total%%      self  function");
	if (!all)
		print_line(page, PLAIN,
			   "No samples: the hosts are idle or paused, or there are none.");
	else if (layout->tag)
		print_groups(page, json_object_get(json_object_get(reply, "tags"), layout->tag),
			     seconds);
	else if (layout->by_host)
		print_groups(page, hosts, seconds);
	else
		print_functions(page, all, page->rows_left);
}

void top_table_print(FILE *stream, const json_t *reply, const struct top_layout *layout)
{
	struct top_layout body = *layout;
	struct page page = {.stream = stream, .layout = &body};
	bool has_keys = layout->on_screen && layout->rows > HEADING_ROWS + 1;

	body.rows -= has_keys;
	page.rows_left = body.rows;
	if (reply)
		print_reply(&page, reply);
	else
		print_line(&page, PLAIN, "Sampling...");
	while (layout->on_screen && page.rows_left > 0)
		print_line(&page, PLAIN, "%s", "");
	if (has_keys)
		print_line(&(struct page){stream, layout, 1, NULL}, INVERSE, KEYS);
}
