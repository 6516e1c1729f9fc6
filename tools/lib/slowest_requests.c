#include "tools/lib/slowest_requests.h"
#include "exporter/model/span.h"
#include "tools/lib/print.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#define DEFAULT_PERCENT 1

struct request_time {
	uint64_t duration_ns;
	uint64_t waiting_ns;
	float count; /* how many requests its samples stand for */
	uint32_t route : 29;
	bool is_open : 1;
	bool lacks_samples : 1;
	bool records_wall : 1;
};

struct request_times {
	ARRAY(struct request_time);
	struct interner routes;
};

int slowest_share_parse(void *field, const char *name, char *value, struct error *error)
{
	struct slowest_share *share = field;
	char *end;
	double number = strtod(value, &end);

	end += strspn(end, " ");
	if (strcmp(end, "%") == 0 && number > 0 && number < 100)
		*share = (struct slowest_share){.percent = number};
	else if (!*end && number >= 1 && number < 1e15 && number == floor(number))
		*share = (struct slowest_share){.count = (uint64_t)number};
	else
		return error_set(
			error, -EINVAL,
			"--%s needs a number of requests, such as 10, or a share below 100%%, "
			"such as 1%%; not \"%.100s\"",
			name, value);
	return 0;
}

/* A request that is shorter than a period holds a sample only now and then, and that sample weighs
 * as much as all the requests between two samples. */
static float count_by_period(const struct event *span)
{
	uint64_t duration_ns = MAX(span_duration_ns(span), 1);

	if (duration_ns >= SPAN_SLOW_NS)
		return 1;
	if (!span->span.cpu_ns && !host_records(span->host, PROFILE_WALL))
		return host_records(span->host, PROFILE_CPU) ? 0 : 1; /* it held a heap sample */
	return MAX(1, (float)span->host->period_ns / (float)duration_ns);
}

/* In a flood, each record stands for several. The replay weighs its samples to match. */
static float count_of(const struct event *span)
{
	return (float)span->size.records * count_by_period(span);
}

static void take(void *context, const struct event *span)
{
	struct request_times *requests = context;
	struct span_names names;
	struct span_times times;

	if (span->span.is_part)
		return;
	span_get_names(span, &names);
	span_get_times(span, &times);
	*array_append(requests) =
		(struct request_time){span_duration_ns(span),
				      times.waiting_ns,
				      count_of(span),
				      interner_add_text(&requests->routes, names.route),
				      span->span.ref.flags & SPAN_OPEN,
				      span->span.lacks_samples,
				      host_records(span->host, PROFILE_WALL)};
}

static int slowest_first(const void *left, const void *right)
{
	const struct request_time *a = left, *b = right;

	return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

static char *keep_slowest_route(struct request_times *requests)
{
	size_t first = 0, kept = 0;

	while (first + 1 < requests->count && requests->items[first].lacks_samples)
		first++;

	uint32_t route = requests->items[first].route;
	for (size_t i = 0; i < requests->count; i++)
		if (requests->items[i].route == route)
			requests->items[kept++] = requests->items[i];
	requests->count = kept;
	return memory_copy_string(interner_key(&requests->routes, route, NULL));
}

/* The duration of the last request that is among the slowest. */
static uint64_t find_limit_ns(const struct request_times *requests, struct slowest_share share)
{
	double wanted = (double)share.count;
	size_t last = 0;

	for (size_t i = 0; i < requests->count && !share.count; i++)
		wanted += requests->items[i].count *
			  (share.percent > 0 ? share.percent : DEFAULT_PERCENT) / 100;
	wanted -= requests->items[0].count;
	while (last + 1 < requests->count && wanted >= requests->items[last + 1].count)
		wanted -= requests->items[++last].count;
	return MAX(requests->items[last].duration_ns, 1);
}

static void add_to_group(struct request_group *group, const struct request_time *request)
{
	group->count += request->count;
	group->is_estimated |= request->count != 1;
	group->records_wall |= request->records_wall;
	group->duration_ns += request->count * (double)request->duration_ns;
	group->waiting_ns += request->count * (double)request->waiting_ns;
}

static struct amount_text format_time(double ns)
{
	return measure_format(measure_weight(PROFILE_WALL), ns);
}

/* A request without its samples would lower the average. Returns false if none is left. */
static bool keep_whole_requests(struct request_times *requests)
{
	struct request_group left_out = {0};
	uint64_t longest_ns = 0;
	size_t kept = 0;

	for (size_t i = 0; i < requests->count; i++) {
		const struct request_time *request = &requests->items[i];

		if (!request->lacks_samples) {
			requests->items[kept++] = *request;
			continue;
		}
		add_to_group(&left_out, request);
		longest_ns = MAX(longest_ns, request->duration_ns);
	}
	if (kept < requests->count)
		print_message("left out %s%.0f request%s of up to %s, whose samples were "
			      "overwritten or are "
			      "not in the file",
			      left_out.is_estimated ? "about " : "", left_out.count,
			      left_out.count == 1 ? "" : "s", format_time((double)longest_ns).text);
	requests->count = kept;
	return kept > 0;
}

static bool divide(struct request_groups *groups, struct request_times *requests,
		   struct replay_filter filter, struct slowest_share share)
{
	qsort(requests->items, requests->count, sizeof *requests->items, slowest_first);
	if (filter.routes.count == 0) {
		groups->route = keep_slowest_route(requests);
		filter.routes = (struct setting_list){.items = &groups->route, .count = 1};
	}
	if (!keep_whole_requests(requests))
		return print_failure(false, "no request has all its samples; record to a capture, "
					    "or with a larger --ring-max");

	uint64_t limit_ns = filter.slower_ns ? filter.slower_ns : find_limit_ns(requests, share);
	filter.averages_spans = true;
	groups->usual.filter = groups->slowest.filter = filter;
	groups->usual.filter.slower_ns = 0;
	groups->usual.filter.faster_ns = groups->slowest.filter.slower_ns = limit_ns;
	for (size_t i = 0; i < requests->count; i++)
		if (requests->items[i].duration_ns >= limit_ns)
			add_to_group(&groups->slowest, &requests->items[i]);
		else if (!requests->items[i].is_open)
			add_to_group(&groups->usual, &requests->items[i]);
	if (groups->slowest.count == 0)
		return print_failure(false, "no request took %s; the slowest took %s",
				     format_time((double)limit_ns).text,
				     format_time((double)requests->items[0].duration_ns).text);
	if (groups->usual.count == 0)
		return print_failure(
			false,
			"there are no usual requests to compare with: all those recorded "
			"for \"%.200s\" took %s or more",
			filter.routes.items[0], format_time((double)limit_ns).text);
	return true;
}

bool request_groups_find(struct request_groups *groups, const struct replay_plan *plan,
			 struct slowest_share share)
{
	struct request_times requests = {0};
	struct sink sink = {take, &requests, .kinds = EVENT_BIT(EVENT_SPAN)};
	struct replay_plan all = *plan;
	struct publisher *none;
	struct error error;
	bool is_found = false;

	*groups = (struct request_groups){0};
	all.filter.slower_ns = 0;
	all.filter.averages_spans = true;
	all.span_sink = &sink;
	if (replay_run(&all, &none, &error) < 0)
		print_message("%s", error.text);
	else if (requests.count == 0)
		print_message("found no requests to compare");
	else
		is_found = divide(groups, &requests, plan->filter, share);
	free(requests.items);
	interner_fini(&requests.routes);
	return is_found;
}

void request_groups_fini(struct request_groups *groups)
{
	free(groups->route);
}

static void print_group(const char *heading, const char *relation, uint64_t limit_ns,
			const struct request_group *group)
{
	printf("%s %s%.0f %s %s; on average %s, of which %s waiting\n", heading,
	       group->is_estimated ? "about " : "", group->count, relation,
	       format_time((double)limit_ns).text,
	       format_time(group->duration_ns / group->count).text,
	       format_time(group->waiting_ns / group->count).text);
}

void request_groups_print(const struct request_groups *groups)
{
	const struct replay_filter *filter = &groups->slowest.filter;

	for (size_t i = 0; i < filter->routes.count; i++)
		print_text(i ? ", " : "Requests of ",
			   *filter->routes.items[i] ? filter->routes.items[i] : "no route", "");
	puts(groups->route ? ", which had the slowest; --route chooses another" : "");
	print_group("Before, the usual: ", "below", filter->slower_ns, &groups->usual);
	print_group("After, the slowest:", "from", filter->slower_ns, &groups->slowest);
	puts("The figures below are for one request.\n");
}
