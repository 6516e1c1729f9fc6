#include "exporter/output/formats/message_arena.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

#define obstack_chunk_alloc allocate_chunk
#define obstack_chunk_free free

static void *allocate_chunk(size_t size)
{
	return memory_resize(NULL, size, 1);
}

void arena_init(struct obstack *arena)
{
	obstack_init(arena);
}

void arena_fini(struct obstack *arena)
{
	obstack_free(arena, NULL);
}

void *arena_allocate(struct obstack *arena, size_t size)
{
	return obstack_alloc(arena, size);
}

void *arena_message(struct obstack *arena, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = arena_allocate(arena, descriptor->sizeof_message);

	protobuf_c_message_init(descriptor, message);
	return message;
}

void *arena_messages(struct obstack *arena, const ProtobufCMessageDescriptor *descriptor,
		     size_t count)
{
	void **messages = arena_allocate(arena, count * sizeof *messages);

	for (size_t i = 0; i < count; i++)
		messages[i] = arena_message(arena, descriptor);
	return messages;
}
