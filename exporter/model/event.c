#include "exporter/model/event.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

void sinks_add(struct sinks *sinks, const struct sink *sink)
{
	sinks->items = memory_reserve(sinks->items, &sinks->capacity, sinks->count + 1,
				      sizeof(const struct sink *));
	sinks->items[sinks->count++] = sink;
}

void sinks_fini(struct sinks *sinks)
{
	free(sinks->items);
	*sinks = (struct sinks){0};
}

bool sinks_take(const struct sinks *sinks, unsigned kinds)
{
	for (size_t i = 0; i < sinks->count; i++)
		if (sinks->items[i]->kinds & kinds)
			return true;
	return false;
}

bool sinks_want_interim_readings(const struct sinks *sinks)
{
	for (size_t i = 0; i < sinks->count; i++)
		if (sinks->items[i]->wants_interim_readings)
			return true;
	return false;
}
