#include "exporter/capture/name_encoder.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/capture/description.h"
#include "exporter/symbolize/rules/stack_rewriter.h"

#include <stdlib.h>
#include <string.h>

struct encoding {
	struct dictionary *dictionary;
	const struct rules *rules;
	struct buffer *out;
	struct name_request *requests; /* of the module being named */
	struct buffer scratch;
	bool chunk_open;
	bool module_set;
	uint64_t previous_address; /* these two are written as differences */
	uint32_t previous_function;
};

void name_requests_fini(struct name_requests *requests)
{
	for (size_t i = 0; i < requests->count; i++)
		module_release(requests->items[i].module);
	free(requests->items);
	*requests = (struct name_requests){0};
}

void name_requests_add(struct name_requests *requests, struct module *module, uint64_t address)
{
	*array_append(requests) =
		(struct name_request){.module = module_retain(module), .address = address};
}

static size_t kept_bytes(const char *text)
{
	return text_prefix_bytes(text, NAME_MAX_TEXT_BYTES);
}

/* Returns the function's id in the dictionary, adding it if it is new. */
static uint32_t use_function(struct encoding *encoding, const struct symbol_line *line)
{
	struct buffer *key = &encoding->scratch;
	bool has_one_name = strcmp(line->function, line->system_name) == 0;

	key->size = 0;
	put_number(key, *line->file ? dictionary_use_bytes(encoding->dictionary, TABLE_FILE,
							   line->file, kept_bytes(line->file))
				    : 0);
	put_number(key, line->start_line);
	put_bytes(key, line->function, kept_bytes(line->function));
	put_bytes(key, line->system_name, has_one_name ? 0 : kept_bytes(line->system_name));
	return dictionary_use_fields(encoding->dictionary, TABLE_FUNCTION, key);
}

static void close_chunk(struct encoding *encoding)
{
	if (encoding->chunk_open)
		dictionary_close_chunk(encoding->dictionary,
				       (struct chunk_header){.kind = CHUNK_NAMES}, encoding->out);
	encoding->chunk_open = encoding->module_set = false;
	encoding->previous_address = encoding->previous_function = 0;
}

static void set_module(struct encoding *encoding, struct module *module)
{
	struct dictionary *dictionary = encoding->dictionary;

	encoding->scratch.size = 0;
	describe_module(&encoding->scratch, module);

	uint32_t id = dictionary_use_bytes(dictionary, TABLE_MODULE, encoding->scratch.bytes,
					   encoding->scratch.size);
	put_number(&dictionary->payload, OP_MODULE);
	put_number(&dictionary->payload, id);
	encoding->module_set = true;
}

/* Returns the function's id, and how far into it the line is. */
static uint32_t use_line(struct encoding *encoding, const struct symbol_line *line,
			 const struct module *module, uint64_t *line_offset)
{
	struct frame_actions actions = {0};
	struct symbol_line shown = *line;

	/* Rules skip a name that is only an offset. It hides nothing, and marking it as changed by
	 * a rule would keep a replay from ever finding the real name. */
	if (encoding->rules && strcmp(line->function, RULES_DROPPED_NAME) != 0 &&
	    !module_is_offset_name(module, line->function))
		actions = rules_match_frame(encoding->rules, line->function, line->file,
					    module->path);
	if (actions.dropped || actions.new_name) {
		const char *name = actions.dropped ? RULES_DROPPED_NAME : actions.new_name;

		shown = (struct symbol_line){
			.function = name, .system_name = RULES_APPLIED_MARK, .file = ""};
	}
	*line_offset = (uint64_t)shown.line - shown.start_line;

	uint32_t id = use_function(encoding, &shown);
	free(actions.new_name);
	return id;
}

static void put_name(void *context, size_t index, const struct symbol_line *lines,
		     size_t line_count)
{
	struct encoding *encoding = context;
	struct buffer *payload = &encoding->dictionary->payload;
	struct name_request *request = &encoding->requests[index];
	size_t count = line_count < NAME_MAX_LINES ? line_count : NAME_MAX_LINES;
	uint32_t functions[NAME_MAX_LINES];
	uint64_t line_offsets[NAME_MAX_LINES];

	if (count == 0)
		return;

	bool is_offset = module_is_offset_name(request->module, lines[0].function);
	if (is_offset && request->has_offset_name)
		return;
	if (!encoding->chunk_open)
		dictionary_open_chunk(encoding->dictionary);
	encoding->chunk_open = true;
	if (!encoding->module_set)
		set_module(encoding, request->module);

	/* If some inlined functions are left out, the outermost one still stays. */
	for (size_t i = 0; i < count; i++)
		functions[i] = use_line(encoding, &lines[i + 1 == count ? line_count - 1 : i],
					request->module, &line_offsets[i]);
	put_number(payload, OP_NAME);
	put_difference(payload, request->address - encoding->previous_address);
	put_number(payload, count);
	for (size_t i = 0; i < count; i++) {
		put_difference(payload, (uint64_t)functions[i] - encoding->previous_function);
		put_difference(payload, line_offsets[i]);
		encoding->previous_function = functions[i];
	}
	encoding->previous_address = request->address;
	request->is_named = !is_offset;
	request->has_offset_name = is_offset;
	if (dictionary_chunk_is_full(encoding->dictionary))
		close_chunk(encoding);
}

/* Programs come first, since reading a library's debug information may use up the deadline. */
static int compare_requests(const void *left, const void *right)
{
	const struct name_request *a = left, *b = right;
	const struct module *first = a->module, *second = b->module;
	int order = (second->entry.flags & MODULE_EXECUTABLE) -
		    (first->entry.flags & MODULE_EXECUTABLE);

	if (order)
		return order;
	if (first->made_ns != second->made_ns)
		return first->made_ns < second->made_ns ? -1 : 1;
	if (first != second)
		return first->serial < second->serial ? -1 : 1;
	return (a->address > b->address) - (a->address < b->address);
}

void name_encode(struct dictionary *dictionary, const struct rules *rules,
		 struct symbolizer *symbolizer, struct name_requests *requests, struct buffer *out)
{
	struct encoding encoding = {.dictionary = dictionary, .rules = rules, .out = out};
	struct name_request *items = requests->items;
	size_t kept = 0;

	if (requests->count == 0)
		return;

	AUTO_FREE uint64_t *addresses = memory_resize(NULL, requests->count, sizeof *addresses);
	qsort(items, requests->count, sizeof *items, compare_requests);
	for (size_t first = 0, end = 0; first < requests->count; first = end) {
		struct module *module = items[first].module;

		for (; end < requests->count && items[end].module == module; end++)
			addresses[end - first] = items[end].address;
		encoding.requests = items + first;
		encoding.module_set = false;
		symbolizer_resolve(symbolizer, module, addresses, end - first, put_name, &encoding);
	}
	close_chunk(&encoding);

	for (size_t i = 0; i < requests->count; i++) {
		if (items[i].is_named)
			module_release(items[i].module);
		else
			items[kept++] = items[i];
	}
	requests->count = kept;
	buffer_fini(&encoding.scratch);
}
