collector_sources += files(
  '../sampling/limit_notices.c',
  '../sampling/timer_quota.c',
  'filter.c',
  'host_ranges.c',
  'memory_lock.c',
  'pending_signals.c',
)
