#include "exporter/model/function_identity.h"
#include "exporter/base/memory.h"
#include "exporter/model/path_text.h"

#include <stdlib.h>
#include <string.h>

/* Disjoint sets of ids (union-find). The smallest id represents its set. */
struct sets {
	uint32_t *parents;
	MAP(uint32_t) first_by_key; /* 1 + the first id that had each key */
};

enum key_kind {
	KEY_MODULE_PATH,
	KEY_BUILD_ID,
	KEY_FILE_IN_MODULE,
	KEY_FILE_AT_LINE,
	KEY_FILE_NAME_AT_LINE,
	KEY_MODULE,
};

struct key {
	uint32_t kind;
	uint32_t name;
	uint32_t path;
	uint32_t detail;
};

/* All that one frame shows of its function. A function can have several variants, which the code
 * below joins into one set. */
struct variant {
	uint32_t name;   /* in the profile's strings */
	uint32_t file;   /* in `paths`, where 0 is "" */
	uint32_t module; /* 1 + the mapping that represents all copies of the module, or 0 */
	uint32_t start_line;
	uint32_t is_in_own_file; /* the function is defined in `file` */
	uint32_t is_by_symbol;   /* `file` is from a symbol table, and has no folder */
};

/* A frame in compiled code. */
struct code_frame {
	uint32_t name;
	uint32_t module;
	uint64_t address;
	size_t frame;
};

struct code_frames {
	ARRAY(struct code_frame);
};

struct grouping {
	const struct profile *profile;
	struct function_identities *out; /* its `ids` are variants' ids until list_functions() */
	size_t frame_count;
	size_t frame_capacity;
	bool has_start_lines;
	uint32_t *path_ids; /* by string: 1 + an id in `paths`, or 0 until it is needed */
	uint32_t *modules;  /* by mapping */
	struct interner variants;
	/* Frames that debug information puts in their function's own file, and all others. */
	struct code_frames own, unplaced;
	bool *is_used;    /* by variant: some frame still has it */
	struct sets sets; /* of variants */
};

static struct sets sets_new(uint32_t count)
{
	struct sets sets = {.parents = memory_zeroed(count, sizeof *sets.parents)};

	for (uint32_t id = 0; id < count; id++)
		sets.parents[id] = id;
	return sets;
}

static void sets_fini(struct sets *sets)
{
	free(sets->parents);
	map_fini(&sets->first_by_key);
}

static uint32_t sets_find(struct sets *sets, uint32_t id)
{
	while (sets->parents[id] != id)
		id = sets->parents[id] = sets->parents[sets->parents[id]];
	return id;
}

static void sets_join(struct sets *sets, uint32_t left, uint32_t right)
{
	left = sets_find(sets, left);
	right = sets_find(sets, right);
	sets->parents[left < right ? right : left] = left < right ? left : right;
}

/* Returns the first id that was passed with this key, which may be `id` itself. */
static uint32_t sets_first_with_key(struct sets *sets, uint32_t id, struct key key)
{
	uint32_t *first = map_at(&sets->first_by_key, &key, sizeof key);

	if (!*first)
		*first = 1 + id;
	return *first - 1;
}

static void sets_join_by_key(struct sets *sets, uint32_t id, struct key key)
{
	sets_join(sets, id, sets_first_with_key(sets, id, key));
}

static uint32_t add_path(struct grouping *grouping, uint32_t string)
{
	if (!grouping->path_ids[string]) {
		AUTO_FREE char *path = path_normalized(profile_string(grouping->profile, string));

		grouping->path_ids[string] = 1 + interner_add_text(&grouping->out->paths, path);
	}
	return grouping->path_ids[string] - 1;
}

static const char *path_of(const struct grouping *grouping, uint32_t id)
{
	return interner_key(&grouping->out->paths, id, NULL);
}

static const struct variant *variant_of(const struct grouping *grouping, uint32_t id)
{
	return interner_key(&grouping->variants, id, NULL);
}

/* A module stays the same when it is copied elsewhere, and when it is rebuilt in place. */
static void group_modules(struct grouping *grouping)
{
	const struct profile *profile = grouping->profile;
	AUTO(sets) sets = sets_new(profile->mappings.count);

	for (uint32_t id = 0; id < profile->mappings.count; id++) {
		const struct profile_mapping *mapping = profile_mapping(profile, id);

		sets_join_by_key(&sets, id, (struct key){KEY_MODULE_PATH, .path = mapping->path});
		if (mapping->path && mapping->build_id)
			sets_join_by_key(&sets, id,
					 (struct key){KEY_BUILD_ID, .detail = mapping->build_id});
	}
	grouping->modules = memory_zeroed(profile->mappings.count, sizeof *grouping->modules);
	for (uint32_t id = 0; id < profile->mappings.count; id++)
		if (profile_mapping(profile, id)->path)
			grouping->modules[id] = 1 + sets_find(&sets, id);
}

static void add_frame(struct grouping *grouping, const struct profile_location *location,
		      struct profile_line line)
{
	const struct profile_function *function =
		profile_function(grouping->profile, line.function);
	struct function_identities *out = grouping->out;
	size_t frame = grouping->frame_count++;
	struct variant variant = {
		.name = function->name,
		.file = add_path(grouping, function->file),
		.module = location->mapping == PROFILE_NO_MAPPING
				  ? 0
				  : grouping->modules[location->mapping],
		.start_line = function->start_line,
	};
	/* The symbolizer gives no start line with a file that the function does not start in. */
	bool is_past_start = function->start_line && line.line >= function->start_line;

	variant.is_by_symbol = variant.file && variant.module && !line.line &&
			       !function->start_line &&
			       !strchr(profile_string(grouping->profile, function->file), '/');
	variant.is_in_own_file = variant.file && (!variant.module || !grouping->has_start_lines ||
						  is_past_start || variant.is_by_symbol);
	out->ids = memory_reserve(out->ids, &grouping->frame_capacity, frame + 1, sizeof *out->ids);
	out->ids[frame] = interner_add(&grouping->variants, &variant, sizeof variant);
	if (!variant.module)
		return;

	struct code_frames *list = variant.is_in_own_file && !variant.is_by_symbol
					   ? &grouping->own
					   : &grouping->unplaced;
	*array_append(list) =
		(struct code_frame){variant.name, variant.module, location->address, frame};
}

/* Adds only the locations that samples use. Those that rules have replaced are still in the
 * profile, and must not make a name look ambiguous. */
static void add_frames(struct grouping *grouping)
{
	const struct profile *profile = grouping->profile;
	AUTO_FREE bool *is_sampled = memory_zeroed(profile->locations.count, sizeof *is_sampled);

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		size_t depth;
		const uint32_t *stack = profile_sample_stack(profile, id, &depth);

		while (depth-- > 0)
			is_sampled[stack[depth]] = true;
	}
	for (uint32_t id = 0; id < profile->locations.count; id++) {
		const struct profile_location *location = profile_location(profile, id);

		grouping->out->first_frames[id] = grouping->frame_count;
		for (uint32_t i = 0; is_sampled[id] && i < location->line_count; i++)
			add_frame(grouping, location, location->lines[i]);
	}
}

static int compare_code(const void *left_frame, const void *right_frame)
{
	const struct code_frame *left = left_frame;
	const struct code_frame *right = right_frame;

	if (left->name != right->name)
		return left->name < right->name ? -1 : 1;
	if (left->module != right->module)
		return left->module < right->module ? -1 : 1;
	return (left->address > right->address) - (left->address < right->address);
}

/* UINT64_MAX for a frame of another name or module. */
static uint64_t distance(const struct code_frame *left, const struct code_frame *right)
{
	if (left->name != right->name || left->module != right->module)
		return UINT64_MAX;
	return left->address > right->address ? left->address - right->address
					      : right->address - left->address;
}

/* If a symbol table named the frame's file, only a function in a file of that name can match. */
static bool may_be_same(const struct grouping *grouping, size_t own_frame, size_t unplaced_frame)
{
	const struct variant *own = variant_of(grouping, grouping->out->ids[own_frame]);
	const struct variant *unplaced = variant_of(grouping, grouping->out->ids[unplaced_frame]);

	return !unplaced->is_by_symbol || strcmp(path_tail(path_of(grouping, own->file), 1),
						 path_of(grouping, unplaced->file)) == 0;
}

/* Gives each unplaced frame the variant of the nearest frame, by address, that has the same name
 * and module and is in its function's own file. */
static void assign_to_nearest(struct grouping *grouping)
{
	const struct code_frames *own = &grouping->own;
	const struct code_frames *unplaced = &grouping->unplaced;
	size_t next = 0;

	if (own->count == 0 || unplaced->count == 0)
		return;
	qsort(own->items, own->count, sizeof *own->items, compare_code);
	qsort(unplaced->items, unplaced->count, sizeof *unplaced->items, compare_code);
	for (size_t i = 0; i < unplaced->count; i++) {
		const struct code_frame *frame = &unplaced->items[i];

		while (next + 1 < own->count && compare_code(&own->items[next], frame) < 0)
			next++;

		const struct code_frame *nearest = &own->items[next];
		if (next > 0 && distance(nearest - 1, frame) < distance(nearest, frame))
			nearest--;
		if (distance(nearest, frame) != UINT64_MAX &&
		    may_be_same(grouping, nearest->frame, frame->frame))
			grouping->out->ids[frame->frame] = grouping->out->ids[nearest->frame];
	}
}

/* C++'s own headers have no extension. */
static bool is_header(const char *path)
{
	static const char *const extensions[] = {".h",   ".hh",  ".hpp", ".hxx",
						 ".tcc", ".inl", ".ipp"};
	const char *extension = strrchr(path_tail(path, 1), '.');

	for (size_t i = 0; extension && i < sizeof extensions / sizeof *extensions; i++)
		if (strcmp(extension, extensions[i]) == 0)
			return true;
	return *path && !extension;
}

static void join_by_path(struct grouping *grouping, uint32_t id)
{
	const struct variant *variant = variant_of(grouping, id);
	struct sets *sets = &grouping->sets;
	/* Two libraries can each have a "util.c", so a relative path counts within its module. */
	uint32_t scope = *path_of(grouping, variant->file) == '/' ? 0 : variant->module;

	if (!variant->is_in_own_file)
		sets_join_by_key(sets, id,
				 (struct key){KEY_MODULE, variant->name, 0, variant->module});
	if (!variant->file)
		return;
	sets_join_by_key(sets, id,
			 (struct key){KEY_FILE_IN_MODULE, variant->name, variant->file, scope});
	if (variant->is_by_symbol)
		return;
	sets_join_by_key(
		sets, id,
		(struct key){KEY_FILE_AT_LINE, variant->name, variant->file, variant->start_line});
}

/* One file can appear under two paths: an absolute and a relative one, or those of a header before
 * and after it is installed. */
static void join_path_alias(struct grouping *grouping, uint32_t id)
{
	const struct variant *variant = variant_of(grouping, id);
	const char *path = path_of(grouping, variant->file);
	const char *file_name = path_tail(path, 1);
	struct key key = {KEY_FILE_NAME_AT_LINE, variant->name,
			  interner_add_text(&grouping->out->paths, file_name), variant->start_line};
	uint32_t first = sets_first_with_key(&grouping->sets, id, key);
	const char *first_path = path_of(grouping, variant_of(grouping, first)->file);

	if ((*first_path == '/' &&
	     strcmp(path_tail(first_path, path_common_parts(first_path, path)), path) == 0) ||
	    (is_header(path) && variant_of(grouping, first)->module != variant->module))
		sets_join(&grouping->sets, id, first);
}

static void join_path_aliases(struct grouping *grouping, bool absolute)
{
	for (uint32_t id = 0; id < grouping->variants.count; id++) {
		const struct variant *variant = variant_of(grouping, id);

		if (variant->is_in_own_file && !variant->is_by_symbol &&
		    (*path_of(grouping, variant->file) == '/') == absolute)
			join_path_alias(grouping, id);
	}
}

/* Tracks whether the variants of one name that were seen so far are all in one set. */
struct sole_set {
	uint32_t set;
	bool has_any;
	bool has_several;
};

static void note_set(struct sole_set *sole, uint32_t set)
{
	sole->has_several |= sole->has_any && sole->set != set;
	sole->has_any = true;
	sole->set = set;
}

/*
 * Joins a variant that has no file to the only function of its name that it could be. If the
 * variant has a module, that function must be defined in a header, since many modules can compile
 * one. If it has none, as after a rule renamed it, any function will do.
 */
static void join_fileless(struct grouping *grouping, bool with_module)
{
	AUTO_FREE struct sole_set *by_name =
		memory_zeroed(grouping->profile->strings.count, sizeof *by_name);

	for (uint32_t id = 0; id < grouping->variants.count; id++) {
		const struct variant *variant = variant_of(grouping, id);

		if (grouping->is_used[id] &&
		    (with_module ? variant->is_in_own_file && variant->module &&
					   is_header(path_of(grouping, variant->file))
				 : variant->file || variant->module))
			note_set(&by_name[variant->name], sets_find(&grouping->sets, id));
	}
	for (uint32_t id = 0; id < grouping->variants.count; id++) {
		const struct variant *variant = variant_of(grouping, id);
		const struct sole_set *sole = &by_name[variant->name];

		if (grouping->is_used[id] && !variant->file &&
		    (variant->module != 0) == with_module && sole->has_any && !sole->has_several)
			sets_join(&grouping->sets, id, sole->set);
	}
}

static void describe(struct grouping *grouping, const struct variant *variant,
		     struct distinct_function *function)
{
	const char *file = path_of(grouping, variant->file);

	if (!*function->file ||
	    (variant->is_in_own_file && (!function->is_own_file || *function->file != '/'))) {
		function->is_own_file = variant->is_in_own_file;
		function->file = file;
		function->start_line = variant->start_line;
	}
	if (!*function->module && variant->module) {
		const struct profile_mapping *mapping =
			profile_mapping(grouping->profile, variant->module - 1);

		function->module = path_of(grouping, add_path(grouping, mapping->path));
		function->is_in_program = mapping->is_executable;
	}
}

static void list_functions(struct grouping *grouping)
{
	struct function_identities *out = grouping->out;
	AUTO_FREE uint32_t *ids = memory_zeroed(grouping->variants.count, sizeof *ids);

	out->functions = memory_zeroed(grouping->variants.count, sizeof *out->functions);
	for (uint32_t id = 0; id < grouping->variants.count; id++) {
		const struct variant *variant = variant_of(grouping, id);
		uint32_t set = sets_find(&grouping->sets, id);

		if (!grouping->is_used[id])
			continue;
		ids[id] = set == id ? out->count++ : ids[set];
		if (set == id)
			out->functions[ids[id]] = (struct distinct_function){
				.name = profile_string(grouping->profile, variant->name),
				.file = "",
				.module = ""};
		describe(grouping, variant, &out->functions[ids[id]]);
	}
	for (size_t frame = 0; frame < grouping->frame_count; frame++)
		out->ids[frame] = ids[out->ids[frame]];
}

static void group_variants(struct grouping *grouping)
{
	grouping->sets = sets_new(grouping->variants.count);
	grouping->is_used = memory_zeroed(grouping->variants.count, sizeof *grouping->is_used);
	for (size_t frame = 0; frame < grouping->frame_count; frame++)
		grouping->is_used[grouping->out->ids[frame]] = true;
	for (uint32_t id = 0; id < grouping->variants.count; id++)
		if (grouping->is_used[id])
			join_by_path(grouping, id);
	join_path_aliases(grouping, true);
	join_path_aliases(grouping, false);
	join_fileless(grouping, true);
	join_fileless(grouping, false);
}

void function_identities_init(struct function_identities *identities, const struct profile *profile)
{
	struct grouping grouping = {
		.profile = profile,
		.out = identities,
		.path_ids = memory_zeroed(profile->strings.count, sizeof *grouping.path_ids),
	};

	*identities = (struct function_identities){
		.profile = profile,
		.first_frames = memory_zeroed(profile->locations.count, sizeof(size_t))};
	add_path(&grouping, 0);
	/* Many other tools write no start lines at all. */
	for (uint32_t id = 0; id < profile->functions.count; id++)
		grouping.has_start_lines |= profile_function(profile, id)->start_line != 0;
	group_modules(&grouping);
	add_frames(&grouping);
	assign_to_nearest(&grouping);
	group_variants(&grouping);
	list_functions(&grouping);

	sets_fini(&grouping.sets);
	interner_fini(&grouping.variants);
	free(grouping.is_used);
	free(grouping.own.items);
	free(grouping.unplaced.items);
	free(grouping.modules);
	free(grouping.path_ids);
}

void function_identities_fini(struct function_identities *identities)
{
	free(identities->functions);
	free(identities->first_frames);
	free(identities->ids);
	interner_fini(&identities->paths);
}
