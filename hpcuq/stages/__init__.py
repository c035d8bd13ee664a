"""One module for each command: the wiring between study, numerics and run folder."""
