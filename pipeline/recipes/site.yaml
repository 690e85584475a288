# Describes your cluster once, for `tuitbert submit RECIPE --site site.yaml`. Every key is optional.
# What each stage needs (nodes, gpus, cpus, memory, time) goes in the recipe, under its `resources`.

# account: my-project
# qos: normal

# Stages with GPUs go to `gpu`, and the rest to `cpu`.
# partitions: { cpu: main, gpu: main }

# How GPUs are requested: gres (--gres=gpu:4) or gpus-per-node (--gpus-per-node=4).
gpu_option: gres
# gpu_type: a100

# Shell lines, run before each stage. Never put a token here: jobs run offline and need none.
# setup:
#   - module load cuda
#   - export NCCL_SOCKET_IFNAME=ib0

# A prefix for each task's command.
# container: apptainer exec --nv tuitbert.sif

# Spill files and library caches. It may be local to each node.
# scratch: /scratch/me

# More options, for every job.
# sbatch: ["--constraint=a100", "--mail-type=FAIL"]

# This long before its time limit, a training job saves and requeues itself.
warning_seconds: 300
warning_signal: USR1
