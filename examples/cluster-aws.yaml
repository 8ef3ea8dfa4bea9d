# NOT RUN: this file is checked against Ray's schema, and has never been launched.
#
# A small head that stays up, and up to four spot GPU workers that start when trials wait and stop when idle.
# Fill in the image, then, in the repository's root:
#
#   pip install boto3
#   ray up examples/cluster-aws.yaml
#   ray submit examples/cluster-aws.yaml scripts/continual_search.py -- mscgl-data/STREAM \
#       --out mscgl-runs/RUN --workers 16 --set resources.wait_seconds=1800
#
# The machines cost money until `ray down examples/cluster-aws.yaml`, which also deletes the run: fetch it first.
cluster_name: mscgl-aws
max_workers: 4
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it holds the driver and the store, and runs no trial
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image IMAGE_ID  # Ubuntu 24.04 with an NVIDIA driver, in your region
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}]
  gpu-spot:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 4, GPU: 1}  # from this, mscgl knows to ask for GPUs while the cluster has none
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}

# Ray copies ~/.ray/auth_token to every machine, and makes one first if there is none.
auth_mode: token

# Folder by folder, because Ray reads every byte of a mount, excluded or not, and `.` holds .venv and .git.
file_mounts:
  ~/mscgl-data: data
  ~/mscgl-source/README.md: README.md
  ~/mscgl-source/constraints.txt: constraints.txt
  ~/mscgl-source/pyproject.toml: pyproject.toml
  ~/mscgl-source/mscgl: mscgl
  ~/mscgl-source/cluster: cluster
  ~/mscgl-source/search: search
  ~/mscgl-source/trainers: trainers
  ~/mscgl-source/models: models
  ~/mscgl-source/graphs: graphs
rsync_exclude: [__pycache__]
rsync_filter: [.head-only]

setup_commands:
  - python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mscgl needs Python 3.11 or later")'
  - python3 -c 'import ensurepip' || (sudo -n apt-get update && sudo -n apt-get install -y python3-venv)
  # On a GPU, Triton compiles its launcher as it runs. Without these, torch's slower operations are used.
  - >-
    ! command -v nvidia-smi || { command -v gcc && command -v python3-config; } ||
    { sudo -n apt-get update && sudo -n apt-get install -y gcc libc6-dev python3-dev; } ||
    echo 'Install gcc and python3-dev for the quickest GPU kernels'
  - test -x ~/mscgl-venv/bin/pip || python3 -m venv ~/mscgl-venv
  - ~/mscgl-venv/bin/pip install --constraint ~/mscgl-source/constraints.txt --editable ~/mscgl-source
  # `ray submit` runs the login shell's `python`.
  - grep -qs mscgl-venv ~/.bashrc || printf '\nexport PATH="$HOME/mscgl-venv/bin:$PATH"\n' >> ~/.bashrc

head_setup_commands:
  - ~/mscgl-venv/bin/pip install boto3  # the autoscaler's client
  # The data's files stay on the head. Workers get each task's features through Ray, once.
  - echo '*' > ~/mscgl-data/.head-only
  - command -v tmux || sudo -n apt-get install -y tmux || echo 'Install tmux to use ray submit --tmux'

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536 2>/dev/null; RAY_worker_niceness=0 ray start --head --port=6379
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536 2>/dev/null; RAY_worker_niceness=0 ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
