# FinisTerrae III, at CESGA (Galicia). Untested there: read `submit --dry-run`'s scripts, and try `doctor`.
# From its user guide: https://cesga-docs.gitlab.io/ft3-user-guide/scratch_dirs.html
# `tuitbert init site` shows every key.

# Keep the store on Lustre:  export TUITBERT_STORE=$LUSTRE/artifacts

# Each job gets a folder on its node's own disk, deleted when it ends, and TMPDIR points there already.
# Spill files and compiled kernels go there too.
setup:
  - export TUITBERT_SCRATCH="$LOCAL_SCRATCH"
  - export TRITON_CACHE_DIR="$LOCAL_SCRATCH" TORCHINDUCTOR_CACHE_DIR="$LOCAL_SCRATCH"

# These are from its users' public scripts, and not from the guide. The usual nodes have two A100s, and a job is refused
# unless it asks for 32 cores with each. A recipe's four GPUs therefore become two nodes.
gpu_type: a100
gpus_per_node: 2
cpus_per_gpu: 32
resources: { cpus: 4, memory: 32G, time: "06:00:00" } # for a stage that states none

# One user reports driver 570, on which PyPI's torch does not run. If `doctor` says so, install this build first:
#   pip install --constraint constraints.txt torch --index-url https://download.pytorch.org/whl/cu126
