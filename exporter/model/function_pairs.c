/*
 * Functions of the same name are paired by how many trailing parts of their paths agree, longest
 * match first. Where little or nothing agrees, the pair is uncertain. We keep it only if another
 * pair shows the same change of path, as happens when a file or folder was renamed.
 */
#include "exporter/model/function_pairs.h"
#include "exporter/base/memory.h"
#include "exporter/model/path_text.h"

#include <stdlib.h>
#include <string.h>

enum path_kind {
	BY_FILE,
	BY_MODULE,
	BY_NAME_ALONE,
};

struct side {
	const struct function_identities *identities;
	bool *is_paired;
	struct interner paths;
	struct interner file_names;
	struct interner shared_file_names; /* those that several paths end in, like __init__.py */
};

struct pair {
	uint32_t ids[2];
	uint32_t move; /* in `moves` */
	bool is_uncertain;
};

/* The unpaired functions, on each side, that have the same name and the same end of a path. */
struct bucket {
	uint32_t counts[2];
	uint32_t ids[2];
};

struct pairing {
	struct side sides[2];
	struct pair *pairs;
	size_t pair_count;
	struct interner moves; /* changes of path: the old and new one, less their common end */
	uint32_t *move_counts;
};

static bool contains(const struct interner *set, const char *text)
{
	return interner_find(set, text, strlen(text), &(uint32_t){0});
}

static void add_path(struct side *side, const char *path)
{
	const char *name = path_tail(path, 1);

	if (interner_add_new(&side->paths, path, strlen(path)) &&
	    !interner_add_new(&side->file_names, name, strlen(name)))
		interner_add_text(&side->shared_file_names, name);
}

static uint32_t add_two_texts(struct interner *table, const char *first, size_t first_bytes,
			      const char *second, size_t second_bytes)
{
	AUTO_FREE char *key = memory_zeroed(first_bytes + 1 + second_bytes, 1);

	memcpy(key, first, first_bytes);
	memcpy(key + first_bytes + 1, second, second_bytes);
	return interner_add(table, key, first_bytes + 1 + second_bytes);
}

static const char *path_at(const struct distinct_function *function, enum path_kind kind)
{
	return kind == BY_FILE ? function->file : kind == BY_MODULE ? function->module : "";
}

static size_t bytes_before_tail(const char *path, unsigned parts)
{
	return parts ? (size_t)(path_tail(path, parts) - path) : strlen(path);
}

/* True for libssl.so.1.1 and libssl.so.3. */
static bool have_same_stem(const char *left, const char *right)
{
	size_t length = strcspn(left, ".-");

	return length == strcspn(right, ".-") && strncmp(left, right, length) == 0;
}

static bool is_entry_point(const char *name)
{
	return strcmp(name, "main") == 0 || strcmp(name, "<module>") == 0 ||
	       strcmp(name, "<main>") == 0;
}

static bool is_uncertain(const struct pairing *pairing, const struct distinct_function *before,
			 const struct distinct_function *after, enum path_kind kind, unsigned parts)
{
	const char *name = path_tail(path_at(after, kind), 1);

	if (kind == BY_NAME_ALONE || parts > 1 ||
	    strcmp(path_at(before, kind), path_at(after, kind)) == 0)
		return false;
	if (parts == 1)
		return contains(&pairing->sides[0].shared_file_names, name) ||
		       contains(&pairing->sides[1].shared_file_names, name);
	if (kind == BY_MODULE)
		return !(before->is_in_program && after->is_in_program) &&
		       !have_same_stem(path_tail(before->module, 1), name);
	return true;
}

static bool is_only_of_its_name(const struct side *side, const struct distinct_function *function)
{
	uint32_t count = 0;

	for (uint32_t id = 0; id < side->identities->count; id++)
		count += side->identities->functions[id].name == function->name;
	return count == 1;
}

static enum path_kind best_shared_path_kind(const struct distinct_function *before,
					    const struct distinct_function *after)
{
	if (before->is_own_file && after->is_own_file)
		return BY_FILE;
	if (*before->module && *after->module)
		return BY_MODULE;
	return *before->file && *after->file ? BY_FILE : BY_NAME_ALONE;
}

static void propose(struct pairing *pairing, const uint32_t ids[2], enum path_kind bucketed_by)
{
	const struct distinct_function *before = &pairing->sides[0].identities->functions[ids[0]];
	const struct distinct_function *after = &pairing->sides[1].identities->functions[ids[1]];
	enum path_kind kind = best_shared_path_kind(before, after);
	const char *old_path = path_at(before, kind);
	const char *new_path = path_at(after, kind);
	bool has_moved = strcmp(old_path, new_path) != 0;
	unsigned parts = path_common_parts(old_path, new_path);

	/* A matching module is no reason to pair functions whose files differ. And a path that
	 * occurs in both profiles was not renamed. */
	if (has_moved && ((bucketed_by == BY_MODULE && kind == BY_FILE) ||
			  contains(&pairing->sides[1].paths, old_path) ||
			  contains(&pairing->sides[0].paths, new_path)))
		return;

	struct pair pair = {
		.ids = {ids[0], ids[1]},
		.move = add_two_texts(&pairing->moves, old_path, bytes_before_tail(old_path, parts),
				      new_path, bytes_before_tail(new_path, parts)),
		.is_uncertain = is_uncertain(pairing, before, after, kind, parts),
	};
	if (pair.is_uncertain && is_entry_point(after->name))
		pair.is_uncertain = !is_only_of_its_name(&pairing->sides[0], before) ||
				    !is_only_of_its_name(&pairing->sides[1], after);
	pairing->pairs[pairing->pair_count++] = pair;
	pairing->move_counts[pair.move]++;
	pairing->sides[0].is_paired[ids[0]] = pairing->sides[1].is_paired[ids[1]] = true;
}

static void pair_by_tail(struct pairing *pairing, enum path_kind kind, unsigned parts)
{
	AUTO(interner) keys = {0};
	AUTO_FREE struct bucket *buckets = memory_zeroed(
		(size_t)pairing->sides[0].identities->count + pairing->sides[1].identities->count,
		sizeof *buckets);

	for (int i = 0; i < 2; i++) {
		const struct side *side = &pairing->sides[i];

		for (uint32_t id = 0; id < side->identities->count; id++) {
			const struct distinct_function *function = &side->identities->functions[id];

			if (side->is_paired[id] ||
			    (kind != BY_NAME_ALONE && !*path_at(function, kind)))
				continue;
			const char *tail = path_tail(path_at(function, kind), parts);
			struct bucket *bucket = &buckets[add_two_texts(
				&keys, function->name, strlen(function->name), tail, strlen(tail))];
			bucket->counts[i]++;
			bucket->ids[i] = id;
		}
	}
	for (uint32_t id = 0; id < keys.count; id++)
		if (buckets[id].counts[0] == 1 && buckets[id].counts[1] == 1)
			propose(pairing, buckets[id].ids, kind);
}

static void side_init(struct side *side, const struct function_identities *identities)
{
	side->identities = identities;
	side->is_paired = memory_zeroed(identities->count, sizeof *side->is_paired);
	for (uint32_t id = 0; id < identities->count; id++) {
		add_path(side, identities->functions[id].file);
		add_path(side, identities->functions[id].module);
	}
}

static void side_fini(struct side *side)
{
	free(side->is_paired);
	interner_fini(&side->paths);
	interner_fini(&side->file_names);
	interner_fini(&side->shared_file_names);
}

uint32_t *function_pairs_find(const struct function_identities sides[2])
{
	uint32_t *partners = memory_zeroed(sides[1].count, sizeof *partners);
	struct pairing pairing = {
		.pairs = memory_zeroed(sides[1].count, sizeof *pairing.pairs),
		.move_counts = memory_zeroed(sides[1].count, sizeof *pairing.move_counts),
	};

	side_init(&pairing.sides[0], &sides[0]);
	side_init(&pairing.sides[1], &sides[1]);
	for (enum path_kind kind = BY_FILE; kind <= BY_MODULE; kind++) {
		pair_by_tail(&pairing, kind, PATH_WHOLE);
		for (unsigned parts = PATH_MAX_TAIL_PARTS; parts > 0; parts--)
			pair_by_tail(&pairing, kind, parts);
	}
	pair_by_tail(&pairing, BY_NAME_ALONE, PATH_WHOLE);

	for (uint32_t id = 0; id < sides[1].count; id++)
		partners[id] = FUNCTION_UNPAIRED;
	for (const struct pair *pair = pairing.pairs; pair < pairing.pairs + pairing.pair_count;
	     pair++)
		if (!pair->is_uncertain || pairing.move_counts[pair->move] > 1)
			partners[pair->ids[1]] = pair->ids[0];
	side_fini(&pairing.sides[0]);
	side_fini(&pairing.sides[1]);
	interner_fini(&pairing.moves);
	free(pairing.move_counts);
	free(pairing.pairs);
	return partners;
}
