"""Loads the MPI library, and refuses a launcher that does not belong to it."""

import os
from typing import Any

from hpcuq.errors import InputError


def _library() -> Any:
    """mpi4py's MPI module, not yet initialised, or None if it finds no library."""
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return MPI


def start_mpi(variable: str | None) -> Any:
    """`variable` names the launcher's variable that announces several processes, if one does."""
    if (mpi := _library()) is None:
        raise InputError(
            "a launcher started several processes, but mpi4py finds no MPI library. Load the "
            "cluster's MPI module, or on a laptop run `pip install mpich`"
        )
    # An MPICH that was built without PMIx aborts under such a launcher, before it can be asked.
    about = mpi.Get_library_version().lower()
    only_pmix = "PMIX_RANK" in os.environ and "PMI_RANK" not in os.environ
    doomed = only_pmix and "mpich configure" in about and "pmix" not in about
    if not (doomed or mpi.Is_initialized()):
        mpi.Init_thread(mpi.THREAD_FUNNELED)
    if doomed or (variable and mpi.COMM_WORLD.size == 1):
        remedy = (
            "Give srun --mpi=pmi2 for MPICH or --mpi=pmix for Open MPI (see `srun --mpi=list`)"
            if variable == "SLURM_STEP_NUM_TASKS"
            else "Use the mpirun that belongs to that library, or name the launcher's library in "
            "MPI4PY_LIBMPI (the mpich wheel hides the system's MPI: `pip uninstall mpich`)"
        )
        raise InputError(
            f"the launcher does not match the MPI library, {mpi.get_vendor()[0]}, so each process "
            f"would run alone. {remedy}"
        )
    return mpi


def srun_plugin() -> str | None:
    """The value of srun's --mpi that suits the library, or None for the cluster's default."""
    mpi = _library()
    if mpi is None or "cray" in mpi.Get_library_version().lower():
        return None
    return "pmix" if mpi.get_vendor()[0] == "Open MPI" else "pmi2"
