#include "exporter/model/wait_site.h"
#include "exporter/model/code_origin.h"
#include "exporter/model/path_text.h"

#include <string.h>

#define PYTHON_FILES "*.py <string> <stdin> <frozen*"
#define RUBY_FILES "*.rb *.ru -e <internal:*"

/* The calls that wait in libc, C++, Rust, Python and Ruby. The first row that matches decides. */
static const struct {
	const char *name;
	const char *calls;
} kinds[WAIT_KIND_COUNT] = {
	[WAIT_OTHER] = {"", ""},
	[WAIT_LOCK] = {"lock",
		       "pthread_mutex_*lock pthread_rwlock_*lock mtx_*lock __lll_lock_wait* flock "
		       "lockf *Mutex*::lock* *mutex*::lock *RwLock*::read* *RwLock*::write* "
		       "Semaphore.acquire Semaphore.__enter__ *Mutex#lock *Mutex#synchronize "
		       "Monitor#enter Monitor#synchronize File#flock"},
	[WAIT_GIL] = {"the GIL", "take_gil PyEval_AcquireThread PyEval_RestoreThread"},
	[WAIT_GVL] = {"the GVL", ""},
	[WAIT_CONDITION] = {"condition",
			    "pthread_cond_*wait pthread_barrier_wait cnd_*wait sem_*wait "
			    "__new_sem_wait* semop semtimedop *::futex_wait *Condvar*::wait* "
			    "*::park* *atomic*::wait *ConditionVariable#wait Condition.wait "
			    "Event.wait Barrier.wait"},
	[WAIT_EMPTY_QUEUE] =
		{"queue",
		 "Queue.get _queue[._]* *Queue#pop *Queue#shift "
		 "*Queue#deq *Receiver*::recv* std::sync::mpmc::*::recv mq_*receive msgrcv"},
	[WAIT_FULL_QUEUE] = {"full queue", "Queue.put *Queue#push *Queue#<< *Queue#enq "
					   "*Sender*::send* mq_*send msgsnd"},
	[WAIT_THREAD] = {"thread",
			 "pthread_*join* __pthread_clockjoin_ex thrd_join std::thread::join "
			 "std::*future<*>::get std::*future<*>::wait* *Join*::join *Thread>::join "
			 "std::thread::scoped::scope* Thread.join Future.result as_completed "
			 "Queue.join Thread#join Thread#value"},
	[WAIT_PROCESS] = {"process", "wait wait[34] waitpid waitid system pclose *Child*::wait* "
				     "*Command*::output *Command*::status Popen.* Process.wait* "
				     "Process::Status.wait Kernel#system Kernel#` Open3.*"},
	[WAIT_SIGNAL] = {"signal", "pause sigsuspend sigwait* sigtimedwait"},
	[WAIT_SLEEP] = {"sleep", "sleep usleep nanosleep clock_nanosleep thrd_sleep "
				 "std::this_thread::sleep_* std::thread::*sleep Kernel[#.]sleep"},
	[WAIT_EVENTS] = {"events", "epoll_*wait* io_*getevents"},
	[WAIT_POLL] = {"poll", "poll ppoll select pselect IO.select"},
	[WAIT_CONNECTION] =
		{"connection",
		 "accept accept4 sock_accept* *Listener*::accept socket.accept *#accept"},
	[WAIT_IO] = {"I/O", "read readv pread* write writev pwrite* recv recvfrom recvm*sg send "
			    "sendto sendm*sg sendfile* splice connect open open64 openat* "
			    "close __close_nocancel __open*_nocancel __read_nocancel creat creat64 "
			    "copy_file_range sock_recv* sock_send* sock_connect* _ssl__SSLSocket_* "
			    "getaddrinfo SocketIO.* SSLSocket.* create_connection IO#* *Socket#*"},
	[WAIT_DISK] =
		{"disk",
		 "fsync fdatasync sync syncfs sync_file_range msync IO#f*sync stat stat64 [lf]stat "
		 "[lf]stat64 fstatat* statx __*xstat* statfs* fstatfs* statvfs* fstatvfs* access "
		 "faccessat* getdents* __getdents* readdir readdir64 opendir unlink unlinkat "
		 "rename renameat* mkdir mkdirat rmdir link linkat symlink symlinkat readlink "
		 "readlinkat realpath chmod fchmod fchmodat chown [lf]chown fchownat utimensat "
		 "futimens truncate truncate64 ftruncate* fallocate* posix_fallocate* readahead "
		 "getxattr [lf]getxattr setxattr [lf]setxattr"},
};

const char *wait_kind_name(enum wait_kind kind)
{
	return kinds[kind].name;
}

static enum wait_kind kind_of_call(const char *name)
{
	/* IO#fsync would also match the row for I/O. */
	if (code_matches(name, kinds[WAIT_DISK].calls))
		return WAIT_DISK;
	for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++)
		if (code_matches(name, kinds[kind].calls))
			return kind;
	return WAIT_OTHER;
}

void wait_sites_fini(struct wait_sites *sites)
{
	free(sites->stack.items);
	free(sites->facts.items);
}

const struct named_function *wait_sites_function(const struct wait_sites *sites, size_t position)
{
	return &sites->names->functions[sites->stack.items[position]];
}

static const struct distinct_function *identity_at(const struct wait_sites *sites, size_t position)
{
	return &wait_sites_function(sites, position)->identity;
}

/* The name before demangling, which a function's identity does not keep. */
static const char *symbol_at(const struct wait_sites *sites, size_t position)
{
	const struct profile *profile = sites->names->sides[0].profile;
	size_t depth;
	const uint32_t *stack = profile_sample_stack(profile, sites->sample, &depth);

	for (size_t i = 0; i < depth; i++) {
		const struct profile_location *location = profile_location(profile, stack[i]);

		if (position < location->line_count) {
			uint32_t function = location->lines[position].function;

			return profile_string(profile,
					      profile_function(profile, function)->system_name);
		}
		position -= location->line_count;
	}
	return "";
}

static struct frame_facts facts_at(struct wait_sites *sites, size_t position)
{
	const struct distinct_function *function = identity_at(sites, position);
	struct frame_facts *facts = array_at(&sites->facts, sites->stack.items[position]);

	if (!facts->is_known)
		*facts = (struct frame_facts){true,
					      code_origin_of(function, symbol_at(sites, position)),
					      kind_of_call(function->name)};
	return *facts;
}

static bool is_unnamed(const struct wait_sites *sites, size_t position)
{
	return strstr(identity_at(sites, position)->name, "+0x");
}

/* The first position from `start` on whose origin is at least this, or the stack's size. */
static uint32_t find_origin(struct wait_sites *sites, uint32_t start, enum code_origin least)
{
	while (start < sites->stack.count && facts_at(sites, start).origin < least)
		start++;
	return start;
}

/* In a static program, libc's calls lie in the program's own module. Returns the position after
 * them. */
static uint32_t skip_static_libc(struct wait_sites *sites)
{
	uint32_t position = 0;

	for (; position < sites->stack.count && identity_at(sites, position)->is_in_program;
	     position++) {
		struct frame_facts facts = facts_at(sites, position);

		if (facts.origin != ORIGIN_SYSTEM && facts.kind == WAIT_OTHER)
			break;
	}
	return position;
}

/* A user knows their own function better than one inside a package, and a name better than an
 * offset. But the outermost function, such as main, would say nothing. */
static uint32_t choose_function(struct wait_sites *sites, uint32_t innermost, uint32_t outermost)
{
	for (enum code_origin least = ORIGIN_PROGRAM; least >= ORIGIN_PACKAGE; least--)
		for (uint32_t i = innermost; i < outermost; i++)
			if (facts_at(sites, i).origin >= least && !is_unnamed(sites, i) &&
			    (i == innermost ||
			     !code_matches(identity_at(sites, i)->name, "<module> <main> <top*")))
				return i;
	return innermost;
}

/* For a thread of the runtime's own: its innermost function that is not just a way to wait. */
static uint32_t choose_runtime_function(struct wait_sites *sites)
{
	uint32_t first = find_origin(sites, 0, ORIGIN_RUNTIME);

	for (uint32_t i = first; i < sites->stack.count; i++) {
		struct frame_facts facts = facts_at(sites, i);

		if (facts.origin == ORIGIN_RUNTIME && facts.kind == WAIT_OTHER &&
		    !is_unnamed(sites, i) &&
		    !code_matches(identity_at(sites, i)->name, "*std::* core::* _queue_* *#sleep"))
			return i;
	}
	return first < sites->stack.count ? first : 0;
}

/* The position of the innermost frame that an interpreter made, or the stack's size. */
static uint32_t find_interpreted(struct wait_sites *sites, uint32_t start)
{
	while (start < sites->stack.count && *identity_at(sites, start)->module &&
	       facts_at(sites, start).origin == ORIGIN_RUNTIME)
		start++;
	return start < sites->stack.count && !*identity_at(sites, start)->module
		       ? start
		       : sites->stack.count;
}

/* Ruby's C methods have no file, and a script may have no extension, so their callers count too. */
static bool is_called_from(const struct wait_sites *sites, uint32_t position, const char *files)
{
	for (; position < sites->stack.count; position++)
		if (code_matches(identity_at(sites, position)->file, files))
			return true;
	return false;
}

/* Ruby waits on a condition variable for its GVL, and in the methods that put a thread to sleep.
 * It waits for a file descriptor in poll. With M:N threads, such a wait has no native thread, and
 * so no stack. But Ruby 3.3 and later wait on a condition variable for a name lookup. */
static enum wait_kind kind_of_ruby_condition(struct wait_sites *sites, uint32_t method)
{
	const char *name = identity_at(sites, method)->name;
	struct frame_facts facts = facts_at(sites, method);

	if (facts.origin != ORIGIN_RUNTIME)
		return WAIT_GVL;
	if (code_matches(name, "Addrinfo[.#]* *Socket.get* TCP*#initialize UDPSocket#connect"))
		return WAIT_IO;
	if (code_matches(name, "*#sleep *Monitor#* Ractor* Kernel#*require*"))
		return WAIT_OTHER;
	switch (facts.kind) {
	case WAIT_OTHER:
	case WAIT_POLL:
	case WAIT_CONNECTION:
	case WAIT_IO:
	case WAIT_DISK:
		return WAIT_GVL;
	default:
		return WAIT_OTHER;
	}
}

/* An interpreter's own frames are left out of stacks, so its waits come straight from a line of the
 * script, or from a module of its standard library. Python waits on a condition variable only for
 * its GIL, and its locks are semaphores. Without libc's debug file a semaphore's wait has no name,
 * since sem_wait jumps to a static function. */
static enum wait_kind kind_in_interpreter(struct wait_sites *sites, uint32_t innermost)
{
	uint32_t caller = find_origin(sites, 0, ORIGIN_RUNTIME);

	if (caller == 0 || caller == sites->stack.count)
		return WAIT_OTHER;

	const char *module = identity_at(sites, caller)->module;
	const char *call = identity_at(sites, caller - 1)->name;
	bool is_python = !*module && is_called_from(sites, caller, PYTHON_FILES);

	if (code_matches(call, "pthread_cond_*wait")) {
		uint32_t method = find_interpreted(sites, caller);

		if (is_python || code_matches(module, "*/lib-dynload/*") ||
		    code_matches(path_tail(module, 1), "libpython3* python3 python3.*"))
			return WAIT_GIL;
		return is_called_from(sites, method, RUBY_FILES)
			       ? kind_of_ruby_condition(sites, method)
			       : WAIT_OTHER;
	}
	if (!is_python || caller != innermost)
		return WAIT_OTHER;
	/* A socket with a timeout waits in poll, and an event loop does so in the selectors module.
	 */
	if (strcmp(call, "poll") == 0)
		return WAIT_IO;
	return code_matches(call, "*sem_*wait* libc*+0x*") ? WAIT_LOCK : WAIT_OTHER;
}

/* `innermost` is the position just past the frames that make up the wait. */
static void find_call(struct wait_sites *sites, uint32_t innermost, struct wait_site *site)
{
	site->call = site->function - (site->function > 0);
	site->kind = kind_in_interpreter(sites, innermost);
	if (site->kind != WAIT_OTHER) {
		site->call = site->function;
		return;
	}
	/* The outermost call knows best: Queue.get waits on a condition, but for a queue. */
	for (uint32_t i = innermost; site->kind == WAIT_OTHER && i-- > 0;) {
		site->kind = facts_at(sites, i).kind;
		/* In threads.each(&:join), the call that says something is not Array#each. */
		if (site->kind != WAIT_OTHER && i < site->call && site->function == innermost &&
		    facts_at(sites, i).origin == ORIGIN_RUNTIME)
			site->call = i;
	}
	while (site->call > 0 && is_unnamed(sites, site->call))
		site->call--;
	if (facts_at(sites, site->call).origin == ORIGIN_SYSTEM &&
	    code_matches(identity_at(sites, site->call)->name, "__* *+0x*"))
		site->call = site->function;
}

/* A Rust program also has a C `main`, which only starts the runtime. */
static bool is_rust_entry(const struct wait_sites *sites, uint32_t position)
{
	return position > 0 && strcmp(identity_at(sites, position)->name, "main") == 0 &&
	       code_matches(identity_at(sites, position - 1)->name, "std::rt::lang_start*");
}

/* A system call is made by libc or a runtime. Other code blocks only by touching memory. */
static bool is_page_fault(struct wait_sites *sites)
{
	return facts_at(sites, 0).origin >= ORIGIN_PACKAGE ||
	       code_matches(identity_at(sites, 0)->name, "mem* __mem* str* __str*");
}

struct wait_site wait_sites_find(struct wait_sites *sites, uint32_t sample)
{
	struct wait_site site = {.is_whole = true};

	sites->sample = sample;
	function_names_of_sample(sites->names, 0, sample, &sites->stack);

	uint32_t innermost = find_origin(sites, skip_static_libc(sites), ORIGIN_PACKAGE);
	for (uint32_t i = 0; i < sites->stack.count; i++) {
		enum code_origin origin = facts_at(sites, i).origin;

		site.is_whole &= origin != ORIGIN_MARKER;
		site.is_in_task |= strcmp(identity_at(sites, i)->name, "_WorkItem.run") == 0;
		if (i >= innermost && origin >= ORIGIN_PACKAGE && !is_rust_entry(sites, i)) {
			site.program_depth++;
			site.outermost = i;
		}
	}
	if (site.program_depth) {
		site.function = choose_function(sites, innermost, site.outermost);
	} else {
		site.outermost = site.function = choose_runtime_function(sites);
		innermost = site.function + 1;
	}
	/* Time without a stack is listed under the thread's start routine, which did not spend it.
	 */
	if (facts_at(sites, 0).origin == ORIGIN_MARKER)
		site.function = 0;
	else
		find_call(sites, innermost, &site);
	site.is_page_fault = site.kind == WAIT_OTHER && is_page_fault(sites);
	return site;
}
