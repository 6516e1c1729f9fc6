#include "exporter/output/formats/summary_cpu.h"
#include "shm/base/clock.h"
#include "shm/base/task_clock.h"

#include <sys/param.h>

/* With this many samples, a share is still uncertain by up to 10 points. */
#define TRUSTED_SAMPLES 100
#define WANTED_SAMPLES 500

static const uint32_t round_rates_hz[] = {250, 500, 1000, 2000, 4000, 10000};
#define LAST_RATE (sizeof round_rates_hz / sizeof *round_rates_hz - 1)

static double percent(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)MIN(part, whole) / (double)whole;
}

static void print_split(FILE *stream, struct cpu_split split, uint64_t whole_ns)
{
	uint64_t known_ns = profile_sum(split.user_ns, split.kernel_ns);
	double unknown_percent = 100.0 - percent(known_ns, whole_ns);

	if (known_ns == 0)
		return;
	fprintf(stream, "  %.0f%% in user code, %.0f%% in the kernel",
		percent(split.user_ns, whole_ns), percent(split.kernel_ns, whole_ns));
	if (unknown_percent > 0.5)
		fprintf(stream, ", %.0f%% unknown", unknown_percent);
	fputc('\n', stream);
}

static uint32_t rate_for(uint64_t cpu_ns)
{
	size_t i = 0;

	while (i < LAST_RATE && cpu_ns < WANTED_SAMPLES * NS_PER_SECOND / round_rates_hz[i])
		i++;
	return round_rates_hz[i];
}

/* Whether the rate needs perf events, and this time got under half of the samples that it asks for.
 */
static bool falls_short(uint64_t samples, uint64_t cpu_ns, uint64_t period_ns)
{
	return period_ns && period_ns < TASK_CLOCK_USUAL_TICK_NS &&
	       samples < cpu_ns / period_ns / 2;
}

static void print_advice(FILE *stream, const struct profile *profile, struct profile_values whole)
{
	uint64_t period_ns = profile->period;
	/* Kernel time gets few samples even with perf events. */
	uint64_t user_ns = whole.weight - MIN(profile->cpu_split.kernel_ns, whole.weight);
	uint32_t rate_hz = rate_for(whole.weight);
	uint64_t wanted_period_ns = NS_PER_SECOND / rate_hz;
	bool is_higher = !period_ns || wanted_period_ns < period_ns;

	fputs("  Too few samples to trust: ", stream);
	if (falls_short(whole.count, user_ns, period_ns))
		fprintf(stream,
			"allow perf events (see ringprof doctor --rate %u), or run longer\n",
			(unsigned)((NS_PER_SECOND + period_ns / 2) / period_ns));
	else if (!is_higher || falls_short(whole.count, whole.weight, period_ns))
		fputs("profile a longer run\n", stream);
	else if (whole.weight / wanted_period_ns < TRUSTED_SAMPLES)
		fprintf(stream, "try --rate %u, and a longer run\n", rate_hz);
	else
		fprintf(stream, "try --rate %u\n", rate_hz);
}

void summary_cpu_print(FILE *stream, const struct profile *profile)
{
	struct profile_values whole = profile_total(profile, PROFILE_CPU);

	if (whole.weight == 0)
		return;
	print_split(stream, profile->cpu_split, whole.weight);
	if (whole.count < TRUSTED_SAMPLES)
		print_advice(stream, profile, whole);
}
