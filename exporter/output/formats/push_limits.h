/* What a Pyroscope server accepts with its default settings. */
#ifndef EXPORTER_OUTPUT_FORMATS_PUSH_LIMITS_H
#define EXPORTER_OUTPUT_FORMATS_PUSH_LIMITS_H

#define PUSH_MAX_SAMPLES 16000
#define PUSH_MAX_DEPTH 1000
#define PUSH_MAX_LINES 255 /* in one location */
#define PUSH_MAX_STRING_BYTES 65535
#define PUSH_MAX_LABELS 30 /* a series' and a sample's together, without span and trace ids */
#define PUSH_MAX_TAGS (PUSH_MAX_LABELS - 3) /* less __name__, __delta__ and service_name */
#define OTLP_MAX_TAGS (PUSH_MAX_TAGS - 2)   /* less __otel__ and service.name as well */
#define PUSH_MAX_LABEL_NAME_BYTES 1024
#define PUSH_MAX_LABEL_VALUE_BYTES 2048

/* The uncompressed size of one profile. The server's rate limiter never admits more than 2 MiB at
 * once, and that much only when nobody else is sending, so we aim for half. A single stack may
 * have this size, and its labels add at most 100 KiB. */
#define PUSH_TARGET_BYTES (1 << 20)

#endif
