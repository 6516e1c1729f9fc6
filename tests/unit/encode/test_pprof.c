/* Decodes pprof output with our own schema. The integration tests use Google's. */
#include "exporter/output/formats/pprof.h"
#include "proto/pprof.pb-c.h"
#include "tests/unit/encode/builder.h"

#include <criterion/criterion.h>
#include <string.h>

static Pprof__Profile *decoded;

static uint32_t make_mapping(const char *path, uint64_t start, bool is_executable)
{
	struct profile_mapping mapping = {
		.start = start,
		.end = start + 0x1000,
		.path = profile_add_string(profile, path),
		.build_id = profile_add_string(profile, "c0ffee"),
		.is_executable = is_executable,
	};

	return profile_add_mapping(profile, &mapping);
}

static void set_up(void)
{
	builder_set_up();

	uint32_t library = make_mapping("/lib/libz.so", 0x7000, false);
	uint32_t program = make_mapping("/bin/shop", 0x4000, true);
	struct profile_function stripped = {.name = profile_add_string(profile, "libz.so+0x10")};
	struct profile_line line = {.function = profile_add_function(profile, &stripped)};
	uint32_t stack[] = {
		profile_add_location(profile, library, 0x7010, &line, 1),
		make_location(program, 0x4020, WORDS("inlined", "main")),
	};

	add_weight(profile_add_stack(profile, stack, 2), make_labels(WORDS("route", "main")), 70);
	add_weight(make_stack(WORDS("[lost]")), make_labels(WORDS("other", "value")), 30);
}

static void tear_down(void)
{
	pprof__profile__free_unpacked(decoded, NULL);
	builder_tear_down();
}

TestSuite(pprof, .init = set_up, .fini = tear_down);

static void encode(const struct profile_part *part)
{
	struct buffer bytes = {0};

	if (part)
		pprof_encode_part(profile, part, &bytes);
	else
		pprof_encode(profile, measure_weight(PROFILE_CPU), &bytes);
	decoded = pprof__profile__unpack(NULL, bytes.size, bytes.bytes);
	buffer_fini(&bytes);
	cr_assert_not_null(decoded);
}

static size_t times_in_table(const char *text)
{
	size_t count = 0;

	for (size_t i = 0; i < decoded->n_strings; i++)
		count += strcmp(decoded->strings[i], text) == 0;
	return count;
}

Test(pprof, a_file_has_counts_and_time_with_time_the_default)
{
	encode(NULL);
	cr_assert_str_eq(decoded->strings[0], "");
	cr_assert_eq(decoded->n_sample_types, 2);
	cr_assert_str_eq(decoded->strings[decoded->sample_types[0]->type_index], "samples");
	cr_assert_str_eq(decoded->strings[decoded->sample_types[1]->unit_index], "nanoseconds");
	cr_assert_str_eq(decoded->strings[decoded->default_sample_type_index], "cpu");
	cr_assert_eq(decoded->samples[0]->values[0], 1);
	cr_assert_eq(decoded->samples[0]->values[1], 70);
	cr_assert_eq((uint64_t)decoded->time_ns, profile->start_ns);
	cr_assert_eq((uint64_t)decoded->duration_ns, profile->duration_ns);
	cr_assert_eq((uint64_t)decoded->period, profile->period);
	for (size_t i = 0; i < decoded->n_strings; i++)
		cr_assert_eq(times_in_table(decoded->strings[i]), 1);
}

Test(pprof, the_executable_comes_first_and_each_mapping_claims_only_what_it_has)
{
	encode(NULL);
	cr_assert_eq(decoded->n_mappings, 2);

	const Pprof__Mapping *program = decoded->mappings[0];
	const Pprof__Mapping *library = decoded->mappings[1];
	cr_assert_str_eq(decoded->strings[program->path_index], "/bin/shop");
	cr_assert_str_eq(decoded->strings[program->build_id_index], "c0ffee");
	cr_assert(program->has_functions && program->has_filenames && program->has_line_numbers &&
		  program->has_inline_frames);
	cr_assert(library->has_functions && !library->has_filenames && !library->has_line_numbers &&
		  !library->has_inline_frames);
	cr_assert_eq(decoded->locations[0]->mapping_id, library->id);
	cr_assert_eq(decoded->locations[2]->mapping_id, 0);
}

Test(pprof, a_part_holds_only_what_its_samples_use)
{
	struct profile_label omitted = {.key = profile_add_string(profile, "other")};

	encode(&(struct profile_part){.types = TYPE_BIT(PROFILE_CPU),
				      .default_measure = measure_weight(PROFILE_CPU),
				      .samples = (uint32_t[]){1},
				      .sample_count = 1,
				      .omitted_labels = &omitted,
				      .omitted_label_count = 1});
	cr_assert_eq(decoded->n_mappings, 0);
	cr_assert_eq(decoded->n_locations, 1);
	cr_assert_eq(decoded->n_functions, 1);
	cr_assert_eq(decoded->samples[0]->n_values, 1);
	cr_assert_eq(decoded->samples[0]->n_labels, 0);
	cr_assert_eq(decoded->n_strings, 4); /* "", cpu, nanoseconds, [lost] */
}
