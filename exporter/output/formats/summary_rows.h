/* The parts that the summary's tables share: a row's figures, and the list of largest stacks. */
#ifndef EXPORTER_OUTPUT_FORMATS_SUMMARY_ROWS_H
#define EXPORTER_OUTPUT_FORMATS_SUMMARY_ROWS_H

#include "exporter/model/function_names.h"

#include <stdio.h>

#define SUMMARY_NAME_COLUMNS 60 /* with the figures, a row takes at most SUMMARY_LINE_COLUMNS */
#define SUMMARY_LINE_COLUMNS 96

/* Prints a percentage and an amount. */
void summary_print_figures(FILE *stream, const struct measure *measure, uint64_t part,
			   uint64_t whole);

/* Sums the stacks that would print the same. Set `names`, and zero the rest. */
struct summary_stacks {
	const struct function_names *names;
	MAP(uint64_t) weights; /* by uint32_t functions */
};

void summary_stacks_fini(struct summary_stacks *stacks);
/* `functions` is leaf first. */
void summary_stacks_add(struct summary_stacks *stacks, const uint32_t *functions, size_t count,
			uint64_t weight);
/* Prints the largest few under a heading, and takes them out. Without any it prints nothing. */
void summary_stacks_print(FILE *stream, struct summary_stacks *stacks,
			  const struct measure *measure, uint64_t whole);

#endif
