/* `ringprof status`: prints a running exporter's status. */
#include "exporter/output/formats/json_text.h"
#include "exporter/ship/delivery.h"
#include "shm/base/clock.h"
#include "shm/ring/profile_type.h"
#include "tools/command/subcommands.h"
#include "tools/lib/print.h"
#include "tools/lib/remote.h"

#include <stdlib.h>

#define TIMEOUT_MS 15000
#define KIB 1024.0

struct status_options {
	struct remote_target target;
	bool as_json;
};

static void print_age(double time)
{
	double seconds = (double)clock_ns(CLOCK_REALTIME) / NS_PER_SECOND - time;
	long whole = seconds > 0 ? (long)seconds : 0;

	if (whole < 120)
		printf("%lds", whole);
	else if (whole < 7200)
		printf("%ldm", whole / 60);
	else
		printf("%ldh %ldm", whole / 3600, whole / 60 % 60);
}

static void print_size(double bytes)
{
	if (bytes < KIB * KIB)
		printf("%.1f KiB", bytes / KIB);
	else
		printf("%.1f MiB", bytes / KIB / KIB);
}

/* `unit` is both the JSON key of the count and the word printed after it. */
static void print_causes(const char *heading, json_t *causes, const char *unit)
{
	const char *separator = "";
	const char *cause;
	json_t *amount;

	printf("%-12s", heading);
	json_object_foreach(causes, cause, amount)
	{
		if (json_number_at(amount, unit) == 0 && json_number_at(amount, "cpu_seconds") == 0)
			continue;
		print_text(separator, cause, ": ");
		printf("%.0f %s, %.2f s of CPU time", json_number_at(amount, unit), unit,
		       json_number_at(amount, "cpu_seconds"));
		for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
			const char *words = delivery_series_words(type);
			char key[64];

			snprintf(key, sizeof key, "%s_requests", profile_type_table[type].series);
			if (words && json_number_at(amount, key) > 0)
				printf(", %.0f of %s", json_number_at(amount, key), words);
		}
		separator = "; ";
	}
	puts(*separator ? "" : "nothing");
}

static void print_delivery(const json_t *status)
{
	const json_t *delivered = json_object_get(status, "delivered");
	const json_t *spool = json_object_get(status, "spool");

	print_text("Server      ", json_text_at(status, "server"), "\n");
	printf("Delivered   %.0f requests, %.2f s of CPU time",
	       json_number_at(delivered, "requests"), json_number_at(delivered, "cpu_seconds"));
	if (json_number_at(status, "last_delivery_time_seconds") > 0) {
		printf(", the last ");
		print_age(json_number_at(status, "last_delivery_time_seconds"));
		printf(" ago");
	}
	printf("; %.0f attempts failed\n", json_number_at(status, "failed_attempts"));
	printf("Spool       %.0f requests, %.2f s of CPU time, ", json_number_at(spool, "requests"),
	       json_number_at(spool, "cpu_seconds"));
	print_size(json_number_at(spool, "disk_bytes"));
	printf(" of ");
	print_size(json_number_at(spool, "max_bytes"));
	if (json_number_at(spool, "write_failures") > 0)
		printf("; %.0f writes failed", json_number_at(spool, "write_failures"));
	putchar('\n');
	print_causes("Dropped", json_object_get(status, "dropped"), "requests");
}

static void print_host(const json_t *host)
{
	const char *key;
	json_t *value;

	columns_print(stdout, json_text_at(host, "id"), 8, false);
	printf(" %7.0f  ", json_number_at(host, "pid"));
	columns_print_padded(stdout, json_text_at(host, "state"), 7);
	printf(" %4.0f Hz %7.0f %9.0f %9.2fs %7.2fs  ", json_number_at(host, "rate_hz"),
	       json_number_at(host, "threads"), json_number_at(host, "samples"),
	       json_number_at(host, "cpu_seconds"), json_number_at(host, "lost_seconds"));
	print_text("", json_text_at(host, "app"), "");
	json_object_foreach(json_object_get(host, "tags"), key, value)
	{
		print_text(" ", key, "=");
		print_text("", json_is_string(value) ? json_string_value(value) : "", "");
	}
	putchar('\n');
}

/* CPU time has lines of its own, and a gauge has no total. */
static void print_other_types(const json_t *status)
{
	for (enum profile_type type = PROFILE_CPU + 1; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *info = &profile_type_table[type];
		const json_t *totals = json_object_get(status, info->name);

		if (info->is_gauge ||
		    json_number_at(totals, info->weighs_bytes ? "bytes" : "seconds") <= 0)
			continue;
		printf("%-12s", info->label);
		if (info->weighs_bytes) {
			printf("%.0f objects, ", json_number_at(totals, "objects"));
			print_size(json_number_at(totals, "bytes"));
			printf(", ");
			print_size(json_number_at(totals, "lost_bytes"));
		} else {
			printf("%.0f samples, %.2f s, %.2f s", json_number_at(totals, "samples"),
			       json_number_at(totals, "seconds"),
			       json_number_at(totals, "lost_seconds"));
		}
		puts(" of it lost");
	}
}

static void print_status(const json_t *status)
{
	const json_t *hosts = json_object_get(status, "hosts");
	const json_t *error = json_object_get(status, "last_error");
	const char *stuck = json_text_at(status, "stuck");

	printf("Exporter    pid %.0f, up ", json_number_at(status, "pid"));
	print_age(json_number_at(status, "start_time_seconds"));
	print_text(", ", *stuck ? stuck : "healthy", "\n");
	print_text("Folder      ", json_text_at(status, "dir"), "\n");
	if (*json_text_at(status, "listen"))
		print_text("Listening   http://", json_text_at(status, "listen"), "\n");
	printf("Hosts       %zu now, %.0f in all, %.0f set aside\n", json_array_size(hosts),
	       json_number_at(status, "rings_seen"), json_number_at(status, "rings_set_aside"));
	printf("Read        %.0f samples, %.2f s of CPU time, %.2f s of it unsampled\n",
	       json_number_at(status, "samples"), json_number_at(status, "cpu_seconds"),
	       json_number_at(status, "unsampled_seconds"));
	print_causes("Lost", json_object_get(status, "lost"), "samples");
	print_other_types(status);
	if (*json_text_at(status, "server"))
		print_delivery(status);
	printf("Last error  ");
	if (json_is_object(error)) {
		print_age(json_number_at(error, "time_seconds"));
		print_text(" ago: ", json_text_at(error, "message"), "\n");
	} else {
		puts("none");
	}
	if (json_array_size(hosts))
		puts("\nID           PID  STATE      RATE THREADS   SAMPLES        CPU     LOST  "
		     "APP");
	for (size_t i = 0; i < json_array_size(hosts); i++)
		print_host(json_array_get(hosts, i));
}

static int status_main(const struct command_line *line)
{
	const struct status_options *given = line->values;
	json_auto_t *status = remote_call(given->target.folder,
					  json_pack("{ss}", "command", "status"), TIMEOUT_MS);

	if (!status)
		return EXIT_FAILURE;
	if (given->as_json)
		print_json(status);
	else
		print_status(status);
	return print_finish();
}

static const struct command_option options[] = {
	{.shared = exporter_folder_options},
	{.name = "json",
	 .help = "Print it all as JSON",
	 .field_off = offsetof(struct status_options, as_json)},
	{0},
};

const struct command status_subcommand = {
	.name = "status",
	.summary = "Show a running exporter's hosts, losses, spool and last error",
	.usage = "[--dir FOLDER] [--json]",
	.description = "Shows a running exporter's hosts, losses, spool and last error.\n",
	.options = options,
	.values = &(struct status_options){},
	.run = status_main,
};
