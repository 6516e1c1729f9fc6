#include "exporter/service/control/metrics.h"
#include "exporter/base/text.h"
#include "exporter/model/label_table.h"
#include "exporter/service/control/json_text.h"
#include "shm/settings/text.h"

#include <stdlib.h>
#include <string.h>

/* A number in the status, or one in each member of its `section`, which a label then names. */
static const struct metric {
	const char *name;
	const char *section;
	const char *label;
	const char *member;
	const char *help;
} metrics[] = {
	{"start_time_seconds", NULL, NULL, "start_time_seconds", "When the exporter started."},
	{"rings_seen_total", NULL, NULL, "rings_seen", "Rings found."},
	{"rings_set_aside_total", NULL, NULL, "rings_set_aside", "Rings that could not be read."},
	{"samples_total", NULL, NULL, "samples", "Samples read."},
	{"profiled_cpu_seconds_total", NULL, NULL, "cpu_seconds", "Hosts' CPU time in profiles."},
	{"unsampled_cpu_seconds_total", NULL, NULL, "unsampled_seconds",
	 "CPU time in [unsampled]."},
	{"lost_samples_total", "lost", "cause", "samples", "Samples that were never read."},
	{"lost_cpu_seconds_total", "lost", "cause", "cpu_seconds", "CPU time in [lost]."},
	{"profiled_wall_seconds_total", "wall", NULL, "seconds", "Threads' wall time in profiles."},
	{"lost_wall_seconds_total", "wall", NULL, "lost_seconds", "Wall time in [lost]."},
	{"profiled_alloc_objects_total", "alloc", NULL, "objects", "Allocations in profiles."},
	{"profiled_alloc_bytes_total", "alloc", NULL, "bytes", "Allocated bytes in profiles."},
	{"lost_alloc_bytes_total", "alloc", NULL, "lost_bytes", "Allocated bytes in [lost]."},
	{"delivered_requests_total", "delivered", NULL, "requests",
	 "Requests that the server took."},
	{"delivered_bytes_total", "delivered", NULL, "bytes", "Size of the delivered requests."},
	{"delivered_cpu_seconds_total", "delivered", NULL, "cpu_seconds", "CPU time delivered."},
	{"last_delivery_time_seconds", NULL, NULL, "last_delivery_time_seconds",
	 "The latest delivery, or 0."},
	{"failed_attempts_total", NULL, NULL, "failed_attempts", "Attempts to send that failed."},
	{"dropped_requests_total", "dropped", "cause", "requests", "Requests given up."},
	{"dropped_cpu_seconds_total", "dropped", "cause", "cpu_seconds", "CPU time given up."},
	{"dropped_wall_requests_total", "dropped", "cause", "wall_requests",
	 "Requests with wall time given up."},
	{"dropped_memory_requests_total", "dropped", "cause", "memory_requests",
	 "Requests with memory given up."},
	{"spool_requests", "spool", NULL, "requests", "Requests that wait to be sent."},
	{"spool_cpu_seconds", "spool", NULL, "cpu_seconds", "CPU time that waits to be sent."},
	{"spool_bytes", "spool", NULL, "disk_bytes", "Size of the spool's files."},
	{"spool_max_bytes", "spool", NULL, "max_bytes", "The spool's bound."},
	{"spool_write_failures_total", "spool", NULL, "write_failures",
	 "Failed writes to the spool."},
	{0},
};

void metrics_print_heading(FILE *stream, const char *name, const char *help)
{
	fprintf(stream, "# HELP ringprof_%s %s\n# TYPE ringprof_%s %s\n", name, help, name,
		text_ends_with(name, "_total") ? "counter" : "gauge");
}

void metrics_print_label(FILE *stream, const char *label, const char *text)
{
	fprintf(stream, "%s=\"", label);
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fputc('\\', stream);
		fputc(*text, stream);
	}
	fputc('"', stream);
}

static void print_series(FILE *stream, const char *name, const char *label, const char *text,
			 double value)
{
	fprintf(stream, "ringprof_%s", name);
	if (label) {
		fputc('{', stream);
		metrics_print_label(stream, label, text);
		fputc('}', stream);
	}
	fprintf(stream, " %.15g\n", value);
}

static void print_metric(FILE *stream, const json_t *status, const struct metric *metric)
{
	json_t *section = metric->section ? json_object_get(status, metric->section) : NULL;
	const char *key;
	json_t *member;

	metrics_print_heading(stream, metric->name, metric->help);
	if (!metric->label) {
		print_series(stream, metric->name, NULL, NULL,
			     json_number_at(section ? section : status, metric->member));
		return;
	}
	json_object_foreach(section, key, member)
	{
		print_series(stream, metric->name, metric->label, key,
			     json_number_at(member, metric->member));
	}
}

/* Names are made printable before they are counted, so that no two series come out alike. */
static void count_host(json_t *apps, const json_t *host)
{
	char *name = text_printable(json_text_at(host, "app"));
	const char *key = json_object_get(apps, name) || json_object_size(apps) < METRICS_MAX_APPS
				  ? name
				  : LABEL_OTHER_VALUE;

	json_object_set_new(apps, key, json_real(json_number_at(apps, key) + 1));
	free(name);
}

static void print_hosts(FILE *stream, const json_t *hosts)
{
	json_t *apps = json_object();
	size_t paused = 0;
	const char *app;
	json_t *count;

	for (size_t i = 0; i < json_array_size(hosts); i++) {
		count_host(apps, json_array_get(hosts, i));
		paused += strcmp(json_text_at(json_array_get(hosts, i), "state"), "paused") == 0;
	}
	metrics_print_heading(stream, "hosts", "Processes being profiled.");
	print_series(stream, "hosts", NULL, NULL, (double)json_array_size(hosts));
	metrics_print_heading(stream, "paused_hosts", "Processes whose sampling is paused.");
	print_series(stream, "paused_hosts", NULL, NULL, (double)paused);
	metrics_print_heading(stream, "app_hosts", "Processes being profiled, by application.");
	json_object_foreach(apps, app, count)
	{
		print_series(stream, "app_hosts", "app", app, json_number_value(count));
	}
	json_decref(apps);
}

void metrics_print(FILE *stream, const json_t *status)
{
	metrics_print_heading(stream, "build_info", "The exporter's version.");
	print_series(stream, "build_info", "version", json_text_at(status, "version"), 1);
	metrics_print_heading(stream, "healthy", "0 while the pipeline is stuck.");
	print_series(stream, "healthy", NULL, NULL, !*json_text_at(status, "stuck"));
	print_hosts(stream, json_object_get(status, "hosts"));
	for (const struct metric *metric = metrics; metric->name; metric++)
		print_metric(stream, status, metric);
}
