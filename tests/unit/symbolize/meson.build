# The worker is a copy of the calling program, so the tests in integration/symbols drive this one.
symbols_driver = executable('symbols-driver', 'driver.c', dependencies: exporter_dep)
