collector_sources += files('../sampling/limit_notices.c')
