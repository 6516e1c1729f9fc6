/*
 * Chooses the PID and thread id under which a trace file shows each thread. Perfetto knows threads
 * by those numbers alone, and containers reuse them. So the first to have a number keeps it, and
 * the others get numbers that Linux never gives out.
 */
#ifndef EXPORTER_OUTPUT_FORMATS_PERFETTO_IDS_H
#define EXPORTER_OUTPUT_FORMATS_PERFETTO_IDS_H

#include "exporter/model/trace.h"

struct perfetto_ids {
	uint32_t process; /* counts the trace's processes from 0 */
	uint32_t pid;
	uint32_t tid; /* 0 for the whole process */
};

/* Returns the ids of each of the trace's threads, for free(). */
struct perfetto_ids *perfetto_ids_choose(const struct trace *trace);

#endif
