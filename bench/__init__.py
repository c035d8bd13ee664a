"""Benchmarks. Run each from the repository's root: python -m bench.NAME."""

import os

# One core for hpcuq and for every peer, unless a benchmark asks for more.
for _library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
