# What reading a capture takes. The fuzzer builds these too.
capture_reader_sources = files(
  'chunk.c',
  'description.c',
  'dictionary.c',
  'event_chunk.c',
  'stored_names.c',
  'sample_decoder.c',
  'span_decoder.c',
)
exporter_sources += capture_reader_sources + files(
  'capture_file.c',
  'event_batch.c',
  'name_encoder.c',
  'sample_encoder.c',
  'span_encoder.c',
)
