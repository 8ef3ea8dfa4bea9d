seed: 0
model:
  width: 256
  fusion: 64
  literal: false
  linear_path: true
training:
  epochs: 40
  learning_rate: 0.003
  weight_decay: 0.01
  dropout: 0.5
  averaging: 0.8
  check_every: 5
  patience: null
  choose_by: accuracy and loss
  refit: true
store:
  retention: exact
  sharing: all
  rows: 16
  first_rows: 48
  spare_rows: 16
  depth: 4
  lambda_b: 0.001
  lambda_o: 0.001
search:
  method: controller
  trials: 24
  rungs:
  - 10
  - 20
  keep: 0.34
  finalists: 2
  carry: true
  controller:
    learning_rate: 0.08
    entropy: 0.01
    window: 24
    every: 1
  space:
    correlation:
    - const
    - gcn
    - gat
    - sym-gat
    - mgat
    - cos
    - linear
    aggregation:
    - sum
    - mean
    - max
    - mlp
    activation:
    - tanh
    - relu
    - identity
    - softplus
    - leaky_relu
    - relu6
    - elu
    self_path:
    - true
    - false
    cells: {}
scale:
  sampling: auto
  whole_nodes: 30000
  search_nodes: 10000
  fanout: 10
  batch: 256
  steps: 4
  labels: 20000
  memory_gib: null
data:
  columns:
    id: id
    text: text
    image: image
    label: label
    split: split
    source: source
    target: target
  unreadable_pictures_as_missing: false
  merge_similar_labels: false
encoders:
  text: google-bert/bert-base-uncased
  image: timm/vit_base_patch16_224.augreg2_in21k_ft_in1k
  max_tokens: 128
  batch_size: 128
  cache: null
resources:
  workers: null
  cpus_per_trial: 1
  gpus_per_trial: null
  wait_seconds: 600.0
  retries: 3
baselines:
  width: 256
  epochs: 40
  learning_rate: 0.001
  importance_nodes: 100
  lwf:
    weight: 1.0
    temperature: 2.0
  ewc:
    weight: 1000.0
  mas:
    weight: 1.0
  gem:
    nodes: 100
    margin: 0.5
  twp:
    weight: 1000.0
    topology: 1000.0
    beta: 0.0001
