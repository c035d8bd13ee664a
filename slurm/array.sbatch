#!/bin/bash
# An array of solves:  sbatch slurm/array.sbatch STUDY DIR
# Any evenly spaced array will do. Submitted again, in any size, it does only what is missing.
#SBATCH --job-name=hpcuq-array
#SBATCH --array=0-9
#SBATCH --time=00:10:00
#SBATCH --requeue
#SBATCH --open-mode=append

# exec lets SLURM's SIGTERM reach hpcuq, which then saves what is finished.
exec hpcuq solve "$1" --out "$2"
