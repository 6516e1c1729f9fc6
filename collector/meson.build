collector_sources = files(
  'api/control.c',
  'api/heap.c',
  'api/interpreter.c',
  'api/tags.c',
  'api/thread_tags.c',
  'base/descriptors.c',
  'base/libc.c',
  'base/lock.c',
  'base/own_mappings.c',
  'base/own_memcpy.c',
  'base/process.c',
  'base/seccomp_filter.c',
  'control/heap.c',
  'control/helper.c',
  'control/housekeeping.c',
  'control/interpreter_check.c',
  'control/launch.c',
  'control/link.c',
  'control/module_files.c',
  'control/notice.c',
  'control/plan.c',
  'control/process_limit.c',
  'control/profiler.c',
  'control/rights.c',
  'control/samplers.c',
  'control/sibling.c',
  'control/supervisor.c',
  'control/task_rights.c',
  'control/wake_signal.c',
  'heap/estimate.c',
  'heap/live.c',
  'heap/sampler.c',
  'heap/shared.c',
  'heap/sites.c',
  'heap/work_stack.c',
  'interpose/exec.c',
  'interpose/exit.c',
  'interpose/late.c',
  'interpose/loader.c',
  'interpose/mounts.c',
  'interpose/processes.c',
  'interpose/rights.c',
  'interpose/signal_actions.c',
  'interpose/signal_masks.c',
  'interpose/signal_stacks.c',
  'interpose/signal_waits.c',
  'interpose/system_calls.c',
  'interpose/thread_count.c',
  'interpose/threads.c',
  'limits/filter.c',
  'limits/host_ranges.c',
  'limits/memory_lock.c',
  'limits/pending_signals.c',
  'memory/allocator.c',
  'memory/dump.c',
  'memory/glibc_heap.c',
  'memory/jemalloc.c',
  'memory/watch.c',
  'sampling/cpu_mode.c',
  'sampling/guarded_handlers.c',
  'sampling/handler.c',
  'sampling/handler_stack.c',
  'sampling/interrupted_call.c',
  'sampling/limit_notices.c',
  'sampling/notifications.c',
  'sampling/recording.c',
  'sampling/own_time.c', # after recording.c, whose data begins the hot page
  'sampling/perf_event.c',
  'sampling/perf_sample.c',
  'sampling/registry.c',
  'sampling/relay.c',
  'sampling/reserved_signal.c',
  'sampling/sample.c',
  'sampling/self.c',
  'sampling/stack.c',
  'sampling/thread.c',
  'sampling/timer.c',
  'sampling/timer_quota.c',
  'spans/keep.c',
  'spans/span.c',
  'spans/start_clock.c',
  'spans/table.c',
  'spans/thread_spans.c',
  'tags/assigned_tags.c',
  'tags/process_tags.c',
  'wall/backoff.c',
  'wall/busy_time.c',
  'wall/intervals.c',
  'wall/task_files.c',
  'wall/thread_poll.c',
  'wall/waiting_time.c',
  'wall/wall.c',
)
# The parts that tests and benchmarks also link by themselves.
unwind_reader_sources = files(
  'base/kernel.c',
  'unwind/cfi.c',
  'unwind/dwarf_cursor.c',
  'unwind/dwarf_expression.c',
  'unwind/eh_frame.c',
  'unwind/epilogue.c',
  'unwind/instruction_' + host_machine.cpu_family() + '.c',
  'unwind/memory_view.c',
  'unwind/module_image.c',
  'unwind/rule.c',
)
unwinder_sources = unwind_reader_sources + files(
  'base/arch.c',
  'base/last_error.c',
  'unwind/late_modules.c',
  'unwind/loader_list.c',
  'unwind/module_table.c',
  'unwind/startup_modules.c',
  'unwind/unwind.c',
  'unwind/walk.c',
  'wall/machine_code_' + host_machine.cpu_family() + '.c',
  'wall/recover.c',
)

collector_args = ['-fno-omit-frame-pointer', '-fno-plt']
# In glibc, any other TLS model may allocate at a thread's first access. musl never does, and refuses
# this one in a library loaded by dlopen.
if cc.get_define('__GLIBC__', prefix: '#include <features.h>') != ''
  collector_args += '-ftls-model=initial-exec'
endif
collector_deps = [shm_dep, cc.find_library('dl', required: false)]

libunwind_dep = dependency('libunwind', required: get_option('libunwind'))
# pkg-config may tell of headers that a compiler for another libc does not see.
if libunwind_dep.found() and cc.has_header(
  'libunwind.h',
  dependencies: libunwind_dep,
  required: get_option('libunwind'),
)
  # Headers only: the library is loaded by dlopen, and only in that mode.
  collector_deps += libunwind_dep.partial_dependency(compile_args: true, includes: true)
  unwinder_sources += files('unwind/libunwind_mode.c')
else
  unwinder_sources += files('unwind/libunwind_absent.c')
endif

unwinder_lib = static_library(
  'unwinder',
  unwinder_sources,
  c_args: collector_args,
  dependencies: collector_deps,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  override_options: host_code_options,
)
unwinder_dep = declare_dependency(link_with: unwinder_lib, dependencies: collector_deps)

collector_lib = shared_library(
  'ringprof',
  collector_sources,
  c_args: collector_args,
  dependencies: unwinder_dep,
  gnu_symbol_visibility: 'hidden',
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'ringprof.map',
    '-Wl,-z,now', # no lazy binding in a handler
    '-Wl,-z,nodelete', # the handler and the threads' destructors stay for good
    '-Wl,-Bsymbolic-functions',
  ],
  link_depends: 'ringprof.map',
  override_options: host_code_options,
  soversion: '0',
  install: true,
)
collector_dep = declare_dependency(link_with: collector_lib, include_directories: '.')
meson.override_dependency('ringprof', collector_dep, static: false)

subdir('static')

install_headers('ringprof.h')
import('pkgconfig').generate(
  name: 'ringprof',
  description: 'A continuous profiler: the collector that runs inside a program',
  libraries: ['-L${libdir}', '-lringprof'],
  libraries_private: static_link_args,
)

heap_hooks_lib = shared_library(
  'ringprof-heap',
  'heap/hooks/malloc.c',
  'heap/hooks/operators.c',
  # The compiler must not take our malloc for libc's, and exceptions pass through our frames.
  c_args: [collector_args, '-fno-builtin', '-fasynchronous-unwind-tables'],
  include_directories: root_include,
  dependencies: cc.find_library('dl', required: false),
  link_with: collector_lib,
  gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,-z,now', '-Wl,-z,nodelete'],
  install_rpath: '$ORIGIN',
  # The first malloc comes before a sanitizer is ready, and the usual one must end in a jump.
  override_options: host_code_options + ['b_sanitize=none', 'optimization=2'],
  soversion: '0',
  install: true,
)

import('pkgconfig').generate(
  name: 'ringprof-heap',
  description: 'The allocator hooks of ringprof; link them ahead of the allocator',
  libraries: ['-L${libdir}', '-Wl,--push-state,--no-as-needed,-lringprof-heap,--pop-state'],
  requires: 'ringprof',
)
