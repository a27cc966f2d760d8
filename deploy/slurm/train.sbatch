#!/usr/bin/env bash
# sbatch deploy/slurm/train.sbatch train.py [ARGUMENT...]
# Each node runs one daemon for the length of the job, and its workers beside it.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun with-meshpland torchrun --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node auto \
    --rdzv-backend c10d --rdzv-endpoint "$first_node:29500" --rdzv-id "$SLURM_JOB_ID" "$@"
