# libFuzzer needs clang, whichever compiler builds the rest, so each target is built by hand from
# its sources. A test is a short run from a fixed seed; for a long one, run the program itself.
fuzz_targets = {
  'capture': [
    files('fuzz_capture.c'),
    capture_reader_sources,
    files(
      '../../exporter/model/label_table.c',
      '../../exporter/model/host.c',
      '../../exporter/base/interner.c',
      '../../exporter/base/log.c',
      '../../exporter/base/memory.c',
      '../../exporter/base/buffer.c',
      '../../exporter/base/file.c',
      '../../exporter/base/text.c',
      '../../shm/ring/build_id.c',
      '../../shm/settings/text.c',
      '../../exporter/model/module.c',
      '../../exporter/model/measure.c',
      '../../shm/ring/profile_type.c',
    ),
  ],
  'dump': [
    files('fuzz_dump.c'),
    files(
      '../../exporter/base/interner.c',
      '../../exporter/base/log.c',
      '../../exporter/base/memory.c',
      '../../exporter/model/measure.c',
      '../../shm/ring/profile_type.c',
      '../../exporter/source/jemalloc/dump_parser.c',
      '../../exporter/source/jemalloc/dump_stacks.c',
    ),
  ],
  'eh-frame': [files('fuzz_eh_frame.c'), unwind_reader_sources],
  'segment': [
    files('fuzz_segment.c', '../../collector/heap/sites.c'),
    shm_writer_sources,
    shm_reader_sources,
  ],
}

clang = find_program('clang', required: false)
have_libfuzzer = clang.found() and run_command(
  clang, '-fsanitize=fuzzer,address', '-Wl,--unresolved-symbols=ignore-all',
  '-x', 'c', '/dev/null', '-o', meson.current_build_dir() / 'libfuzzer-check',
  check: false,
).returncode() == 0

foreach name, sources : fuzz_targets
  # Never linked: this gives the target the project's warnings, and clang-tidy its flags.
  static_library('fuzz-' + name + '-check', sources[0], include_directories: root_include)

  if have_libfuzzer
    fuzzer = custom_target(
      'fuzz-' + name,
      input: sources,
      output: 'fuzz-' + name,
      build_by_default: true,
      depfile: 'fuzz-' + name + '.d',
      command: [
        clang, '-g', '-O1', '-D_GNU_SOURCE', '-I', meson.project_source_root(),
        '-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all',
        '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@',
        '-Wl,--as-needed', '-lxxhash', '-lz', '-lzstd', '-lunistring',
      ],
    )
    test(
      name,
      find_program('env'),
      args: [
        fuzzer.full_path(),
        '-seed=1', '-runs=10000', '-max_total_time=20', '-len_control=0', '-max_len=512',
      ],
      depends: fuzzer,
      workdir: meson.current_build_dir(),
      suite: 'fuzz',
      timeout: 120,
    )
  endif
endforeach
