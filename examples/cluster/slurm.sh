#!/bin/bash
# Runs one shard of a run in each task of a Slurm array. Give it the arguments of `rollbook eval`:
#
#   sbatch --wait slurm.sh gsm8k -m qwen3 --base-url http://gpu-1:8000/v1 --name nightly
#   rollbook merge rollbook.*-of-4.db
#
# A task that is requeued resumes from its file, and reuses every stored reply.
#
#SBATCH --job-name=rollbook
#SBATCH --array=0-3
#SBATCH --cpus-per-task=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec rollbook eval --shard auto "$@"
