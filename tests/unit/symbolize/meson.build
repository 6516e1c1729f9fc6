# The worker is a copy of the calling program, so tests/integration/test_symbols*.py drive this one.
symbols_driver = executable('symbols-driver', 'driver.c', dependencies: exporter_dep)
