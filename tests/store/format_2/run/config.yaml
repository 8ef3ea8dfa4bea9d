seed: 0
members:
- words
- names
- summary
model:
  width: 24
  fusion: 8
  literal: false
  linear_path: true
training:
  epochs: 60
  stretch: 1
  learning_rate: 0.03
  weight_decay: 0.01
  dropout: 0.05
  averaging: 0.8
  check_every: 5
  patience: null
  choose_by: accuracy and loss
  refit: true
store:
  retention: exact
  sharing: all
  rows: 3
  first_rows: 8
  spare_rows: 2
  depth: 4
  lambda_b: 0.001
  lambda_o: 0.001
search:
  method: null
  controller:
    learning_rate: 0.08
    entropy: 0.01
    window: 24
    every: 1
    changes: 5
  trials: 1
  most_trials: 24
  patience: 6
  promise: null
  effort: 320.0
  metric: loss
  rungs:
  - 5
  keep: 0.34
  finalists: 1
  carry: true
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
    cells:
      x:
      - const/mean/relu+self
      - const/mean/relu+self
    depth:
    - 4
    fusion:
    - early
    width:
    - 16
    growth:
    - 1
    residual:
    - true
    norm:
    - batch
    degree:
    - true
    labels:
    - true
    dropout:
    - null
    learning_rate:
    - null
scale:
  sampling: auto
  whole_nodes: 60000
  search_nodes: 10000
  fanout: 10
  batch: 256
  steps: 16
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
    kind: kind
    inputs: []
  unreadable_pictures_as_missing: false
  merge_similar_labels: false
  no_label: []
encoders:
  text: none
  image: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
  prompt: null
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
    weight: 0.3
    temperature: 2.0
  ewc:
    weight: 10000.0
  mas:
    weight: 1.0
  gem:
    nodes: 100
    margin: 0.5
  twp:
    weight: 1000.0
    topology: 1000.0
    beta: 0.0001
  encoder:
    epochs: 8
    learning_rate: 5.0e-05
    batch: 32
