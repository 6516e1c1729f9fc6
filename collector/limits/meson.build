collector_sources += files(
  '../../shm/base/memory_limits.c',
  '../../shm/base/own_memory.c',
  '../../shm/base/unlocked_map.c',
)
