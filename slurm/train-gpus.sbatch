#!/bin/bash
# Train a run's surrogate on several GPUs:  sbatch slurm/train-gpus.sbatch DIR
# One task for each GPU. The particles are shared out, so use no more tasks than particles.
#SBATCH --job-name=hpcuq-train
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=00:10:00
#SBATCH --requeue
#SBATCH --open-mode=append

# On one node, this needs no MPI:  torchrun --standalone --nproc-per-node=4 -m hpcuq train "$1"
exec srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --kill-on-bad-exit hpcuq train "$1"
