/*
 * A program that profiles itself, and tags its samples by the route being served.
 *
 *   cc embedded.c $(pkg-config --cflags --libs ringprof) -o embedded && ./embedded
 *   go tool pprof -tags shop.pb.gz
 */
#include <ringprof.h>
#include <stdio.h>

static volatile unsigned long result;

__attribute__((noinline)) static void serve(const char *route, unsigned long effort)
{
	RINGPROF_SCOPED_TAG("route", route);

	for (unsigned long i = 0; i < effort; i++)
		result = result * 31 + i;
}

int main(void)
{
	struct ringprof_options options = {
		.size = sizeof options,
		.app = "shop",
		.output = "shop.pb.gz",
		.tags = "region=eu",
	};

	if (ringprof_start(&options) < 0)
		fprintf(stderr, "not profiling: %s\n", ringprof_last_error());
	for (int i = 0; i < 3; i++) {
		serve("/checkout", 90000000);
		serve("/search", 30000000);
	}
	if (ringprof_stop() < 0)
		fprintf(stderr, "the profile may be incomplete: %s\n", ringprof_last_error());
	return 0;
}
