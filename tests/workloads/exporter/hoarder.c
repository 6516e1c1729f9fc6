/*
 * hoarder: reports blocks of 1000 bytes that don't exist, so that a test knows its heap exactly. It
 * does what each line of its input says, and then prints "ok":
 *   keep N      N blocks in keep_blocks
 *   release N   frees the last N of those
 *   churn N     N blocks in churn_blocks, each freed at once
 *   tag VALUE   sets the tag "phase"
 *   fork N      N children, one after another; each keeps a block in child_block, and exits
 *   daemon      exits, leaving a child to print "ok" and read the next lines
 *   stop, start ringprof_stop and ringprof_start
 *   nap MS      sleeps in nap
 *   exec        becomes a new hoarder, which prints the "ok"
 */
#include "collector/ringprof.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK_BYTES 1000
#define MAX_BLOCKS 100000
#define SITE static __attribute__((noinline))

static char blocks[MAX_BLOCKS + 1][16];
static unsigned long kept;
static volatile int after_call; /* prevents tail calls */

SITE void keep_blocks(unsigned long count)
{
	while (count-- && kept < MAX_BLOCKS)
		ringprof_heap_alloc(blocks[kept++], BLOCK_BYTES);
	after_call = 1;
}

SITE void churn_blocks(unsigned long count)
{
	while (count--) {
		ringprof_heap_alloc(blocks[MAX_BLOCKS], BLOCK_BYTES);
		ringprof_heap_free(blocks[MAX_BLOCKS]);
	}
	after_call = 2;
}

SITE void child_block(void)
{
	ringprof_heap_alloc(blocks[MAX_BLOCKS], BLOCK_BYTES);
	after_call = 3;
}

SITE void nap(unsigned long ms)
{
	usleep((useconds_t)ms * 1000);
	after_call = 4;
}

static void fork_children(unsigned long count)
{
	while (count--) {
		pid_t child = fork();

		if (child == 0) {
			child_block();
			_exit(0);
		}
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			abort();
	}
}

static void obey(const char *order, const char *argument, char *program)
{
	unsigned long count = strtoul(argument, NULL, 10);

	if (strcmp(order, "keep") == 0)
		keep_blocks(count);
	else if (strcmp(order, "churn") == 0)
		churn_blocks(count);
	else if (strcmp(order, "tag") == 0)
		ringprof_tag_set("phase", argument);
	else if (strcmp(order, "fork") == 0)
		fork_children(count);
	else if (strcmp(order, "nap") == 0)
		nap(count);
	else if (strcmp(order, "daemon") == 0 && fork())
		_exit(0);
	else if (strcmp(order, "stop") == 0)
		ringprof_stop();
	else if (strcmp(order, "start") == 0)
		ringprof_start(NULL);
	else if (strcmp(order, "exec") == 0)
		execv(program, (char *[]){program, "again", NULL});
	while (strcmp(order, "release") == 0 && count-- && kept)
		ringprof_heap_free(blocks[--kept]);
}

int main(int argc, char **argv)
{
	char line[128];

	setvbuf(stdin, NULL, _IONBF, 0); /* leave unread input for the program after an exec */
	setvbuf(stdout, NULL, _IONBF, 0);
	if (argc > 1)
		puts("ok");
	while (fgets(line, sizeof line, stdin)) {
		char order[16] = "", argument[64] = "";

		if (sscanf(line, "%15s %63s", order, argument) > 0)
			obey(order, argument, argv[0]);
		puts("ok");
	}
	return 0;
}
