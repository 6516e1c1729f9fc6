#include "exporter/model/function_names.h"
#include "exporter/model/module_names.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *next_field(char **rest)
{
	const char *field = strsep(rest, ",");

	return field ? field : "";
}

/* `frames` is a space-separated list of "name,file,start line,module". Each frame becomes a
 * location and a sample, with its index in the list as its address. */
static struct profile *profile_of(const char *frames)
{
	struct profile *profile = profile_new();
	char *copy = strdup(frames);
	char *rest = copy;

	for (char *frame; (frame = strsep(&rest, " "));) {
		struct profile_function function = {0};
		struct profile_mapping mapping = {0};

		function.name = profile_add_string(profile, next_field(&frame));
		function.file = profile_add_string(profile, next_field(&frame));
		function.start_line = (uint32_t)strtoul(next_field(&frame), NULL, 10);
		mapping.path = profile_add_string(profile, next_field(&frame));
		mapping.is_executable = !strstr(profile_string(profile, mapping.path), ".so");

		struct profile_line line = {profile_add_function(profile, &function), 100};
		uint32_t location =
			profile_add_location(profile, profile_add_mapping(profile, &mapping),
					     profile->locations.count, &line, 1);
		profile_add_sample(profile, PROFILE_CPU, profile_add_stack(profile, &location, 1),
				   profile_add_label_set(profile, NULL, 0),
				   (struct profile_values){1, 1});
	}
	free(copy);
	return profile;
}

/* `after` may be NULL. `expected` has each frame's name, with those of `after` last. */
static void expect(const char *before, const char *after, const char *expected)
{
	struct profile *sides[] = {profile_of(before), after ? profile_of(after) : NULL};
	struct function_names names;
	char text[1024];
	char *end = text;

	if (after)
		function_names_init_pair(&names, sides[0], sides[1]);
	else
		function_names_init(&names, sides[0]);
	for (size_t side = 0; side < 2 && sides[side]; side++)
		for (uint32_t id = 0; id < sides[side]->locations.count; id++)
			end = stpcpy(stpcpy(end, id     ? ", "
						 : side ? " | "
							: ""),
				     names.functions[function_names_id(&names, side, id, 0)].text);
	cr_expect_str_eq(text, expected, "%s: %s", before, text);
	function_names_fini(&names);
	profile_free(sides[0]);
	profile_free(sides[1]);
}

Test(function_names, each_gets_the_shortest_path_suffix_that_is_unique)
{
	expect("f,/s/a/x.py,1 f,/s/b/x.py,1 f,/s/b/y.py,1 g,/s/b/y.py,9", NULL,
	       "f (a/x.py), f (b/x.py), f (y.py), g");
	expect("f,x.py f,lib/x.py", NULL, "f (x.py), f (lib/x.py)");
	expect("f,,,/a/p.so f,,,/b/p.so f,/s/x.c,1,/c/q.so", NULL,
	       "f (a/p.so), f (b/p.so), f (x.c)");
	expect("f,./util.c,1,/a.so f,./util.c,7,/b.so", NULL, "f (a.so), f (b.so)");
	expect("f,/s/a.c,,/p f,/s/b.c,,/p", NULL, "f (a.c), f (b.c)");
	expect("f,/s/x.py,1 f,,,/a.so f", NULL, "f (x.py), f (a.so), f");
}

Test(function_names, one_function_does_not_split)
{
	expect("f,/s/a/../x.c,1,/a.so f,/s//b/.././x.c,1,/b.so", NULL, "f, f");
	expect("f,/s/x.h,1,/a.so f,/usr/include/x.h,1,/b.so f,,,/c.so", NULL, "f, f, f");
	expect("f,./x.rb,1 f,/s/x.rb,1 f", NULL, "f, f, f");
	expect("f,/s/x.c,1,/p f,/s/x.c,50,/p f,,,/p f,/s/x.y,,/p", NULL, "f, f, f, f");
	expect("f,,,/p f,/s/a.c,1,/p g,,,/p f,/s/b.c,1,/p f,/s/x.inc,,/p", NULL,
	       "f (a.c), f (a.c), g, f (b.c), f (b.c)");
}

Test(function_names, two_builds_pair_up_wherever_they_were_made)
{
	expect("f,/1/x.c,1,/1/p f,/1/lib/x.c,1,/1/p", "f,/v/2/lib/x.c,8,/2/p f,/v/2/x.c,8,/2/p",
	       "f (2/x.c), f (lib/x.c) | f (lib/x.c), f (2/x.c)");
	expect("f,/1/x.c,1,/old", "f,,,/new", "f | f");
	expect("f,/1/x.inc,,/1/p g,/1/x.c,1,/1/p", "f,/2/x.c,1,/2/p", "f, g | f");
	expect("f,,,/1/libx.so.1", "f,,,/2/libx.so.2", "f | f");
	expect("f,/s/x.py,1", "f,x.py", "f | f");
	expect("f,/s/x.py,1", "f", "f | f");
	expect("main,/s/old.c,1,/old f,/s/old.c,9,/old", "main,/s/new.c,1,/new f,/s/new.c,9,/new",
	       "main, f | main, f");
}

Test(function_names, different_functions_do_not_pair_up)
{
	expect("f,/s/a.py,1", "f,/s/b.py,1", "f (a.py) | f (b.py)");
	expect("f,/1/a.py,1", "f,/2/a.py,1 f,/2/b.py,1", "f (a.py) | f (a.py), f (b.py)");
	expect("f,/1/a/x.py,1 f,/1/b/x.py,1", "f,/2/a/x.py,1 f,/2/c/x.py,1",
	       "f (a/x.py), f (b/x.py) | f (a/x.py), f (c/x.py)");
	expect("f,,,/libc.so g,,,/libc.so", "f,,,/libjemalloc.so g,,,/libc.so",
	       "f (libc.so), g | f (libjemalloc.so), g");
}

Test(function_names, a_server_gets_no_module_twice_and_none_for_a_marker)
{
	static const char *const expected[] = {"f (z.so)", "f (y.so)", "z.so+0x1a", "[lost]"};
	struct profile *profile =
		profile_of("f,/s/x.h,1,/l/z.so f,/s/x.h,1,/l/y.so z.so+0x1a,,,/l/z.so [lost]");
	const struct profile *named = module_names_new(profile);

	cr_assert_eq(named->locations.count, 4);
	for (uint32_t id = 0; id < named->locations.count; id++) {
		uint32_t function = profile_location(named, id)->lines[0].function;

		cr_expect_str_eq(profile_string(named, profile_function(named, function)->name),
				 expected[id]);
	}
	module_names_free(named);
	profile_free(profile);
}

Test(function_names, a_long_name_is_shortened_before_its_location_suffix)
{
	char *text = function_name_shortened("shop::Cart<int>::add_all_items", "cart.cc", 24);

	cr_expect_str_eq(text, "shop::Cart<... (cart.cc)");
	free(text);
	for (size_t columns = 3; columns < 40; columns++) {
		text = function_name_shortened("\033long_name", "very/long/path/to/a.c", columns);
		cr_expect_leq(strlen(text), columns);
		free(text);
	}
}
