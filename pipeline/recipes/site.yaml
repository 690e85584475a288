# Describes your cluster once, for `tuitbert submit RECIPE --site site.yaml`. Every key is optional.
# What each stage needs (nodes, gpus, cpus, memory, time) goes in the recipe, under its `resources`.
# `tuitbert init --help` lists files to start from for a few public clusters.

# account: my-project
# qos: normal

# Stages with GPUs go to `gpu`, and the rest to `cpu`.
# partitions: { cpu: main, gpu: main }

# How GPUs are requested: gres (--gres=gpu:4), gpus-per-node (--gpus-per-node=4) or gpus-per-task (--gpus-per-task=1).
gpu_option: gres
# gpu_type: a100

# For a site with rules: a stage with more GPUs is spread over more nodes, and each GPU gets exactly these cores.
# gpus_per_node: 2
# cpus_per_gpu: 32

# Defaults for what a stage leaves unset. `gpus` goes only to the stages that train a network.
# resources: { gpus: 1, cpus: 4, memory: 32G, time: "04:00:00" }

# Shell lines, run before each stage. Never put a token here: jobs run offline and need none.
# setup:
#   - module load python
#   - export NCCL_SOCKET_IFNAME=ib0

# A prefix for each task's command.
# container: apptainer exec --nv tuitbert.sif

# Spill files and library caches. It may be local to each node.
# scratch: /scratch/me

# More options, for every job.
# sbatch: ["--mail-type=FAIL"]

# For a site that refuses --mem. Stages then get the memory that comes with their cores.
# memory: false

# For the jobs without GPUs, or with them. sbatch and setup add to those above, and the other keys replace them.
# cpu: { qos: general }
# gpu:
#   account: my-project-gpu
#   qos: accelerated
#   sbatch: ["--constraint=a100"]
#   setup: [module load cuda]
#   resources: { cpus: 8 }

# This long before its time limit, a training job saves and requeues itself.
warning_seconds: 300
warning_signal: USR1
