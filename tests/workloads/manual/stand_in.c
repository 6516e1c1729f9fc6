/* Plays the manual's ./server, ./program and so on. It works briefly, or with STAND_IN_SERVES set,
 * until it is killed. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void *volatile kept;

/* There only under `ringprof run`. */
int ringprof_tag_set(const char *key, const char *value) __attribute__((weak));
int ringprof_span_set(const uint8_t *span_id, const uint8_t *trace_id) __attribute__((weak));

static void work(void)
{
	clock_t end = clock() + CLOCKS_PER_SEC / 50;

	kept = realloc(kept, 4 << 20);
	while (clock() < end)
		continue;
}

/* As ./api, it serves a few requests, of which the last is slow. */
static void serve(void)
{
	uint8_t span_id[] = {0x00, 0xf0, 0x67, 0xaa, 0x0b, 0xa9, 0x02, 0xb4};

	ringprof_tag_set("route", "/checkout");
	for (; span_id[7] <= 0xb7; span_id[7]++) {
		ringprof_span_set(span_id, NULL);
		work();
		work();
		usleep(span_id[7] == 0xb7 ? 200000 : 0);
		ringprof_span_set(NULL, NULL);
	}
}

int main(int argc, char **argv)
{
	if (argc > 0 && strcmp(argv[0], "./api") == 0)
		serve();
	do {
		work();
	} while (getenv("STAND_IN_SERVES") && usleep(200000) == 0);
	return 0;
}
