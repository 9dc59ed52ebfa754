# Train this with: sweeper train THIS_FILE
# Demo data: these figures come from generated samples. Pass --data for your own.
format: 1
task: action_recognition
epochs: 4
seed: 0
split_seed: 0
cores: 1
knobs:
  rgb_seq_length: 3
  sample_strategy: consecutive
  sample_rate: 4
  clips_per_video: 1
  input_type: 2d
  input_size: 32
  backbone: test_resnet
  pretrained: false
  subtract_mean_frame: true
  horizontal_flip_prob: 0.5
  batch_size: 8
  lr: 0.00157
  optimizer: adamw
  amp: false
  workers: 1
  prefetch_factor: 2
  persistent_workers: true
  pin_memory: true
measured:
  sweep: sweep
  trial: 5
  metric: 0.7050000000000001
  epoch_time_s: 2.6451
  epoch_time_estimated: false
  hardware: 1 core of AMD EPYC
  data_fingerprint: 182c4b54212eb917
  seeds:
  - 1000
  - 1001
  portions:
    train: 0.6
    train_floor: 1
    val: 1.0
    held_out: 0.0
