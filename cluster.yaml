# A Ray cluster of machines that you can reach by ssh. Fill in `provider` and `auth`, then, in this folder:
#
#   ray up cluster.yaml
#   ray submit cluster.yaml scripts/continual_search.py
#
# Each machine needs rsync, and the same Python, 3.11 or later. See docs/guide/cluster.md.
cluster_name: mscgl

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]  # any number, or none

auth:
  ssh_user: USER_NAME
  # Ray copies this key to the head, which logs in to the workers with it. It must have no passphrase.
  ssh_private_key: ~/.ssh/id_ed25519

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
  # The data's files stay on the head. Workers get each task's features through Ray, once.
  - echo '*' > ~/mscgl-data/.head-only
  - command -v tmux || sudo -n apt-get install -y tmux || echo 'Install tmux to use ray submit --tmux'

# Each machine goes by the address that ssh reached it at, so it needs no default route.
head_start_ray_commands:
  - ray stop
  # Ray's newer autoscaler never starts the workers of a `local` provider.
  - >-
    ulimit -n 65536 2>/dev/null; RAY_worker_niceness=0 RAY_enable_autoscaler_v2=0 ray start --head --port=6379
    --node-ip-address="$(echo "$SSH_CONNECTION" | cut -d ' ' -f 3)"
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536 2>/dev/null; RAY_worker_niceness=0 ray start --address="$RAY_HEAD_IP:6379"
    --node-ip-address="$(echo "$SSH_CONNECTION" | cut -d ' ' -f 3)" --disable-usage-stats
