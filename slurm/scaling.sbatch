#!/bin/bash
# Strong and weak scaling on 1, 2, 4, ... ranks of the allocation. From the repository's root:
#   sbatch slurm/scaling.sbatch SCRATCH [SAMPLES]
# SCRATCH must be a folder that all nodes see. The table goes to the job's log.
#SBATCH --job-name=hpcuq-scaling
#SBATCH --ntasks=64
#SBATCH --time=00:10:00

exec python -m bench.scaling --scratch "$1" --samples "${2:-50000}" --ranks "$SLURM_NTASKS" \
    --launcher "srun --mpi=${SLURM_MPI_TYPE:-pmi2} --cpus-per-task=1 -n"
