seed: 0
members:
- links
- linear
- network
model:
  width: 256
  fusion: 64
  literal: false
  linear_path: true
training:
  epochs: 8
  stretch: 1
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
  later_share: 0.3
  lambda_b: 0.001
  lambda_o: 0.001
search:
  method: null
  controller:
    learning_rate: 0.08
    entropy: 0.01
    window: 24
    every: 1
    changes: 8
  trials: 3
  required: false
  most_trials: 24
  patience: 8
  workers: 2
  ensemble: 8
  components: 3
  promise: null
  effort: 320.0
  metric: loss
  rungs:
  - 20
  - 40
  - 80
  - 160
  keep: 0.5
  finalists: 2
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
    cells: {}
    depth:
    - 2
    fusion:
    - late
    - middle
    - early
    width:
    - 8
    growth:
    - 1
    - 2
    - 8
    residual:
    - false
    - true
    norm:
    - none
    - batch
    - layer
    degree:
    - false
    - true
    labels:
    - false
    - true
    kinds:
    - true
    - false
    directions:
    - true
    weights:
    - true
    decay:
    - 0.0
    - 0.25
    - 0.04
    input_dropout:
    - 0.0
    - 0.2
    - 0.5
    dropout:
    - null
    - 0.2
    - 0.05
    - 0.7
    learning_rate:
    - null
    - 0.01
    weight_decay:
    - null
    - 0.7
scale:
  sampling: auto
  whole_nodes: 60000
  part_nodes: 3000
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
    tags: tags
    number: number
    split: split
    group: group
    source: source
    target: target
    kind: kind
    weight: weight
    time: time
    inputs: []
  directed: true
  levels: ''
  unreadable_pictures_as_missing: false
  merge_similar_labels: false
  numeric_classes: false
  no_label: []
encoders:
  text: none
  image: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k
  choose: small
  prompt: null
  max_tokens: 128
  batch_size: 128
  cache: null
resources:
  workers: null
  cpus_per_trial: 1
  gpus_per_trial: null
  memory_gib_per_trial: null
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
