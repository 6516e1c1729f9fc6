/* Allocates a tree of protobuf messages that is freed all at once. No allocation returns NULL. */
#ifndef EXPORTER_OUTPUT_FORMATS_MESSAGE_ARENA_H
#define EXPORTER_OUTPUT_FORMATS_MESSAGE_ARENA_H

#include <obstack.h>
#include <protobuf-c/protobuf-c.h>

void arena_init(struct obstack *arena);
void arena_fini(struct obstack *arena);
void *arena_allocate(struct obstack *arena, size_t size);
void *arena_message(struct obstack *arena, const ProtobufCMessageDescriptor *descriptor);
/* protobuf-c wants a repeated message as an array of pointers to initialised messages. */
void *arena_messages(struct obstack *arena, const ProtobufCMessageDescriptor *descriptor,
		     size_t count);

#endif
