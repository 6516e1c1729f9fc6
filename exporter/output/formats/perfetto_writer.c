#include "exporter/output/formats/perfetto_writer.h"
#include "exporter/base/text.h"

#define PERFETTO_REALTIME 1
#define SEQUENCE 1
#define SEQUENCE_STARTS 1
#define SEQUENCE_NEEDS_INTERNED 2

enum text_list {
	EVENT_NAMES,
	ARGUMENT_NAMES,
	ARGUMENT_VALUES,
	FUNCTION_NAMES,
	BUILD_IDS,
	MODULE_PATHS,
	SOURCE_PATHS,
	TEXT_LISTS,
};

/* An id in the trace is 1 + the id in the interner or the profile. */
struct perfetto_writer {
	const struct function_names *names;
	const struct profile *profile;
	struct buffer *out;
	uint64_t track_count;
	struct interner texts[TEXT_LISTS];
	struct interner frames; /* uint32_t location and line */
	bool *has_module;       /* by mapping */
	bool *has_stack;
};

static void write_packet(const struct perfetto_writer *writer, Perfetto__Packet *packet)
{
	Perfetto__Trace trace = PERFETTO__TRACE__INIT;

	PROTO_SET(*packet, sequence, SEQUENCE);
	trace.n_packets = 1;
	trace.packets = &packet;
	perfetto__trace__pack(&trace,
			      buffer_extend(writer->out, perfetto__trace__get_packed_size(&trace)));
}

static void write_at(const struct perfetto_writer *writer, uint64_t time_ns,
		     Perfetto__Packet *packet)
{
	PROTO_SET(*packet, time, time_ns);
	PROTO_SET(*packet, clock, PERFETTO_REALTIME);
	PROTO_SET(*packet, sequence_flags, SEQUENCE_NEEDS_INTERNED);
	write_packet(writer, packet);
}

static void write_interned(const struct perfetto_writer *writer, Perfetto__Interned *interned)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.interned = interned;
	PROTO_SET(packet, sequence_flags, SEQUENCE_NEEDS_INTERNED);
	write_packet(writer, &packet);
}

/* The axis is the time of day, so no time needs to be converted from another clock. */
static void write_first_packet(const struct perfetto_writer *writer, uint64_t start_ns)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;
	Perfetto__ClockSnapshot snapshot = PERFETTO__CLOCK_SNAPSHOT__INIT;
	Perfetto__ClockReading reading = PERFETTO__CLOCK_READING__INIT;

	PROTO_SET(reading, clock, PERFETTO_REALTIME);
	PROTO_SET(reading, time, start_ns);
	PROTO_SET(snapshot, axis_clock, PERFETTO_REALTIME);
	snapshot.n_readings = 1;
	snapshot.readings = (Perfetto__ClockReading *[]){&reading};
	packet.clock_snapshot = &snapshot;
	PROTO_SET(packet, sequence_flags, SEQUENCE_STARTS);
	write_packet(writer, &packet);
}

struct perfetto_writer *perfetto_writer_new(const struct function_names *names, uint64_t start_ns,
					    struct buffer *out)
{
	const struct profile *profile = names->sides[0].profile;
	struct perfetto_writer *writer =
		MEMORY_NEW(perfetto_writer, .names = names, .profile = profile, .out = out,
			   .has_module = memory_zeroed(profile->mappings.count, sizeof(bool)),
			   .has_stack = memory_zeroed(profile->stacks.count, sizeof(bool)));

	write_first_packet(writer, start_ns);
	return writer;
}

void perfetto_writer_free(struct perfetto_writer *writer)
{
	for (enum text_list list = 0; list < TEXT_LISTS; list++)
		interner_fini(&writer->texts[list]);
	interner_fini(&writer->frames);
	free(writer->has_module);
	free(writer->has_stack);
	free(writer);
}

static uint64_t intern_bytes(struct perfetto_writer *writer, enum text_list list, const void *bytes,
			     size_t size)
{
	uint32_t known_count = writer->texts[list].count;
	uint32_t id = interner_add(&writer->texts[list], bytes, size);

	if (id < known_count)
		return id + 1;

	Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
	Perfetto__Text text = PERFETTO__TEXT__INIT;
	const struct {
		size_t *count;
		Perfetto__Text ***items;
	} fields[TEXT_LISTS] = {
		[EVENT_NAMES] = {&interned.n_event_names, &interned.event_names},
		[ARGUMENT_NAMES] = {&interned.n_argument_names, &interned.argument_names},
		[ARGUMENT_VALUES] = {&interned.n_argument_values, &interned.argument_values},
		[FUNCTION_NAMES] = {&interned.n_function_names, &interned.function_names},
		[BUILD_IDS] = {&interned.n_build_ids, &interned.build_ids},
		[MODULE_PATHS] = {&interned.n_module_paths, &interned.module_paths},
		[SOURCE_PATHS] = {&interned.n_source_paths, &interned.source_paths},
	};

	PROTO_SET(text, id, id + 1);
	PROTO_SET(text, bytes, ((ProtobufCBinaryData){size, (uint8_t *)bytes}));
	*fields[list].count = 1;
	*fields[list].items = (Perfetto__Text *[]){&text};
	write_interned(writer, &interned);
	return id + 1;
}

static uint64_t intern_text(struct perfetto_writer *writer, enum text_list list, const char *text)
{
	return intern_bytes(writer, list, text, strlen(text));
}

static uint64_t intern_module(struct perfetto_writer *writer, uint32_t id)
{
	if (writer->has_module[id])
		return id + 1;

	const struct profile_mapping *mapping = profile_mapping(writer->profile, id);
	const char *path = profile_string(writer->profile, mapping->path);
	const char *hex = profile_string(writer->profile, mapping->build_id);
	size_t build_id_bytes = strlen(hex) / 2;
	AUTO_FREE uint8_t *build_id = memory_zeroed(build_id_bytes + 1, 1);
	uint64_t path_id = intern_text(writer, MODULE_PATHS, path + (*path == '/'));
	Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
	Perfetto__Module module = PERFETTO__MODULE__INIT;

	/* It gets no range: frames have their files' addresses, and so all modules would overlap.
	 */
	PROTO_SET(module, id, id + 1);
	text_read_hex(hex, build_id, build_id_bytes);
	if (build_id_bytes)
		PROTO_SET(module, build_id,
			  intern_bytes(writer, BUILD_IDS, build_id, build_id_bytes));
	module.n_path_part_ids = 1;
	module.path_part_ids = &path_id;
	interned.n_modules = 1;
	interned.modules = (Perfetto__Module *[]){&module};
	write_interned(writer, &interned);
	writer->has_module[id] = true;
	return id + 1;
}

/* An inlined function is a frame of its own. */
static uint64_t intern_frame(struct perfetto_writer *writer, uint32_t location_id,
			     uint32_t position)
{
	uint32_t known_count = writer->frames.count;
	uint32_t key[] = {location_id, position};
	uint32_t id = interner_add(&writer->frames, key, sizeof key);

	if (id < known_count)
		return id + 1;

	const struct profile *profile = writer->profile;
	const struct profile_location *location = profile_location(profile, location_id);
	struct profile_line line = location->lines[position];
	uint32_t file = profile_function(profile, line.function)->file;
	uint32_t function = function_names_id(writer->names, 0, location_id, position);
	Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
	Perfetto__Frame frame = PERFETTO__FRAME__INIT;

	PROTO_SET(frame, id, id + 1);
	PROTO_SET(frame, function_name_id,
		  intern_text(writer, FUNCTION_NAMES, writer->names->functions[function].text));
	if (location->mapping != PROFILE_NO_MAPPING) {
		PROTO_SET(frame, module_id, intern_module(writer, location->mapping));
		PROTO_SET(frame, address, location->address);
	}
	if (file)
		PROTO_SET(frame, source_path_id,
			  intern_text(writer, SOURCE_PATHS, profile_string(profile, file)));
	if (line.line)
		PROTO_SET(frame, line, line.line);
	interned.n_frames = 1;
	interned.frames = (Perfetto__Frame *[]){&frame};
	write_interned(writer, &interned);
	return id + 1;
}

uint64_t perfetto_intern_stack(struct perfetto_writer *writer, uint32_t sample)
{
	uint32_t id = profile_sample(writer->profile, sample)->stack;

	if (writer->has_stack[id])
		return id + 1;

	Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
	Perfetto__Stack stack = PERFETTO__STACK__INIT;
	ARRAY(uint64_t) frames = {0};
	size_t depth;
	const uint32_t *locations = profile_stack(writer->profile, id, &depth);

	while (depth-- > 0)
		for (uint32_t i = profile_location(writer->profile, locations[depth])->line_count;
		     i-- > 0;)
			*array_append(&frames) = intern_frame(writer, locations[depth], i);
	PROTO_SET(stack, id, id + 1);
	stack.n_frame_ids = frames.count;
	stack.frame_ids = frames.items;
	interned.n_stacks = 1;
	interned.stacks = (Perfetto__Stack *[]){&stack};
	write_interned(writer, &interned);
	free(frames.items);
	writer->has_stack[id] = true;
	return id + 1;
}

uint64_t perfetto_write_track(struct perfetto_writer *writer, uint64_t parent_id,
			      Perfetto__Track *track)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	PROTO_SET(*track, id, ++writer->track_count);
	if (parent_id)
		PROTO_SET(*track, parent_id, parent_id);
	packet.track = track;
	write_packet(writer, &packet);
	return track->id;
}

static Perfetto__Event new_event(Perfetto__Event__Type type, uint64_t track_id)
{
	Perfetto__Event event = PERFETTO__EVENT__INIT;

	PROTO_SET(event, type, type);
	PROTO_SET(event, track_id, track_id);
	return event;
}

static void write_event(const struct perfetto_writer *writer, uint64_t time_ns,
			Perfetto__Event event)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.event = &event;
	write_at(writer, time_ns, &packet);
}

static void write_mark(struct perfetto_writer *writer, uint64_t time_ns, Perfetto__Event event,
		       const struct perfetto_mark *mark)
{
	size_t count = mark->argument_count;
	AUTO_FREE Perfetto__Argument *arguments = memory_zeroed(count, sizeof *arguments);
	AUTO_FREE Perfetto__Argument **pointers =
		(Perfetto__Argument **)memory_zeroed(count, sizeof(void *));

	for (size_t i = 0; i < count; i++) {
		perfetto__argument__init(&arguments[i]);
		PROTO_SET(arguments[i], name_id,
			  intern_text(writer, ARGUMENT_NAMES, mark->arguments[i].name));
		PROTO_SET(arguments[i], value_id,
			  intern_text(writer, ARGUMENT_VALUES, mark->arguments[i].value));
		pointers[i] = &arguments[i];
	}
	event.n_arguments = count;
	event.arguments = pointers;
	PROTO_SET(event, name_id, intern_text(writer, EVENT_NAMES, mark->name));
	if (mark->stack_id)
		PROTO_SET(event, stack_id, mark->stack_id);
	write_event(writer, time_ns, event);
}

void perfetto_write_begin(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns,
			  const struct perfetto_mark *mark)
{
	write_mark(writer, time_ns, new_event(PERFETTO__EVENT__TYPE__BEGIN, track_id), mark);
}

void perfetto_write_end(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns)
{
	write_event(writer, time_ns, new_event(PERFETTO__EVENT__TYPE__END, track_id));
}

void perfetto_write_instant(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns,
			    const struct perfetto_mark *mark)
{
	write_mark(writer, time_ns, new_event(PERFETTO__EVENT__TYPE__INSTANT, track_id), mark);
}

void perfetto_write_counter(struct perfetto_writer *writer, uint64_t track_id, uint64_t time_ns,
			    int64_t value)
{
	Perfetto__Event event = new_event(PERFETTO__EVENT__TYPE__COUNTER, track_id);

	PROTO_SET(event, counter_value, value);
	write_event(writer, time_ns, event);
}

void perfetto_write_sample(struct perfetto_writer *writer, uint64_t time_ns,
			   Perfetto__Sample *sample)
{
	Perfetto__Packet packet = PERFETTO__PACKET__INIT;

	packet.sample = sample;
	write_at(writer, time_ns, &packet);
}
