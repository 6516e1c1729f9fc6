# What reading a capture takes. The fuzzer builds these too.
capture_reader_sources = files(
  'chunk.c',
  'description.c',
  'dictionary.c',
  'memory_chunk.c',
  'name_book.c',
  'sample_decoder.c',
)
exporter_sources += capture_reader_sources + files(
  'capture_file.c',
  'capture_stage.c',
  'capture_writer.c',
  'event_batch.c',
  'name_encoder.c',
  'post_mortem.c',
  'recorder.c',
  'ring_copy.c',
  'sample_encoder.c',
  'snapshot_desk.c',
  'work_thread.c',
)
