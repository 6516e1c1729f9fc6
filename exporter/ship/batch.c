#include "exporter/ship/batch.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

struct batch *batch_new(void)
{
	return memory_zeroed(1, sizeof(struct batch));
}

void batch_free(struct batch *batch)
{
	if (!batch)
		return;
	for (size_t i = 0; i < batch->count; i++)
		free(batch->items[i].request);
	free(batch->items);
	free(batch);
}

void batch_add(void *context, struct request *request)
{
	struct batch *batch = context;

	*array_append(batch) = (struct batch_item){
		.time_ns = request->time_ns,
		.weight = request->weight,
		.type = request->type,
		.body_bytes = request->body_bytes,
		.request = request,
	};
}

bool batch_finish_item(struct batch *batch, size_t index)
{
	struct batch_item *item = &batch->items[index];

	free(item->request);
	item->request = NULL;
	item->is_done = true;
	while (batch->first_waiting < batch->count && batch->items[batch->first_waiting].is_done)
		batch->first_waiting++;
	return batch->first_waiting < batch->count;
}
