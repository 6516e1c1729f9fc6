/* A toy interpreter with its own binding, to test the collector's interpreter interface without
 * Python or Ruby. */
#include "collector/interpreter.h"
#include "tests/workloads/hosts/scenario.h"

#include <signal.h>

struct call {
	const struct call *caller;
	char name[32];
	uint32_t id;
	uint32_t line;
};

static const struct interpreter_services *services;
static const struct call *volatile innermost;
static volatile bool defers;
static volatile uint64_t deferred_ns;

static void define(const struct call *call)
{
	services->name_define(
		call->id, &(struct name_text){call->name, strlen(call->name), "toy.src", 7, 10});
}

/* Replaces each native frame that contains a `struct call` with that call's frame. */
static enum interpreter_answer add_frames(struct interpreter_sample *sample)
{
	const struct call *call = innermost;

	if (defers) {
		deferred_ns += sample->weight;
		return INTERPRETER_DEFERRED;
	}
	for (uint32_t i = 0; i < sample->native_count && i < sample->capacity; i++) {
		bool holds_call = (uintptr_t)call >= sample->native_sps[i] &&
				  (uintptr_t)call < sample->native_sps[i + 1];

		sample->frames[sample->count++] =
			holds_call ? name_frame(call->id, call->line) : sample->native_frames[i];
		if (holds_call)
			call = call->caller;
	}
	return INTERPRETER_ANSWERED;
}

SPINNER(native_work)

static NAMED void evaluate(const char *name, uint32_t line, void (*body)(void))
{
	struct call call = {innermost, "", services->name_reserve(), line};

	snprintf(call.name, sizeof call.name, "%s", name);
	define(&call);
	CHECK(services->name_is_current(call.id));
	__asm__ volatile("" : : : "memory");
	innermost = &call;
	body();
	innermost = call.caller;
}

static NAMED void inner_body(void)
{
	native_work(150);
	KEEP_FRAME();
}

static NAMED void native_callback(void)
{
	evaluate("inner", 12, inner_body);
	KEEP_FRAME();
}

static void attach(void)
{
	static const struct interpreter toy = {INTERPRETER_ABI, .add_frames = add_frames};

	CHECK(!ringprof_private_attach(
		&(struct interpreter){INTERPRETER_ABI + 1, .add_frames = add_frames}));
	CHECK((services = ringprof_private_attach(&toy)));
	CHECK(!ringprof_private_attach(
		&(struct interpreter){INTERPRETER_ABI, .add_frames = add_frames}));
}

static void nested(char **arguments)
{
	attach();
	evaluate("outer", 11, native_callback);
	if (arguments[0])
		raise(SIGKILL);
}

static void forked(char **arguments)
{
	(void)arguments;
	attach();

	uint32_t parents = services->name_reserve();
	pid_t child = fork();
	if (child == 0) {
		CHECK(!services->name_is_current(parents));
		evaluate("in_child", 11, inner_body);
		exit(0);
	}
	CHECK(services->name_is_current(parents));
	evaluate("in_parent", 11, inner_body);
	CHECK(wait_for(child) == 0);
}

static void do_nothing(void)
{
}

static void use_up_epochs(unsigned epochs)
{
	for (unsigned i = 0; i < epochs * NAME_SLOTS; i++)
		evaluate("churned", 1, do_nothing);
}

static void churning(char **arguments)
{
	(void)arguments;
	attach();
	evaluate("expired", 11, inner_body);
	use_up_epochs(2);
	evaluate("kept", 11, inner_body);
	use_up_epochs(1);
	raise(SIGKILL);
}

static NAMED void allocate(void)
{
	static char pool[8];
	static unsigned used;

	ringprof_heap_alloc(&pool[used++], 1000);
	KEEP_FRAME();
}

static void inheriting(char **arguments)
{
	(void)arguments;
	attach();
	evaluate("last_epoch", 11, allocate);
	use_up_epochs(1);
	evaluate("this_epoch", 11, allocate);

	pid_t child = fork();
	if (child == 0) {
		evaluate("in_child", 11, allocate);
		exit(0);
	}
	report("child", (uint64_t)child);
	CHECK(wait_for(child) == 0);
}

static void deferring(char **arguments)
{
	(void)arguments;
	attach();
	defers = true;
	native_work(200);
	defers = false;

	struct call late = {.name = "late", .id = services->name_reserve()};
	services->write(&(struct interpreter_sample){.weight = deferred_ns,
						     .tid = (uint32_t)getpid(),
						     .frames = &(uint64_t){name_frame(late.id, 3)},
						     .count = 1});
	define(&late);
}

SCENARIO_MAIN(SCENARIO(nested), SCENARIO(forked), SCENARIO(churning), SCENARIO(deferring),
	      SCENARIO(inheriting))
