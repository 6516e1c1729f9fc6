# The worker process re-executes the calling program, so tests/integration/symbols needs a program
# of its own to drive.
symbols_driver = executable('symbols-driver', 'driver.c', dependencies: exporter_dep)
