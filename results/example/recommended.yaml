# Train this with: sweeper train THIS_FILE
format: 1
task: action_recognition
data: /data/weizmann
epochs: 21
seed: 0
split_seed: 0
cores: 1
knobs:
  rgb_seq_length: 8
  sample_strategy: consecutive
  sample_rate: 4
  clips_per_video: 4
  input_type: 2d
  input_size: 64
  backbone: test_resnet
  pretrained: false
  subtract_mean_frame: true
  horizontal_flip_prob: 0.5
  color_jitter: 0.0
  batch_size: 8
  lr: 0.000752
  optimizer: adamw
  amp: false
  channels_last: false
  compile: false
  gpus_per_trial: 1
  lr_scaling: none
  workers: 0
  prefetch_factor: 2
  persistent_workers: true
  pin_memory: true
  cache: true
measured:
  sweep: example
  trial: 24
  metric: 0.7333333333333334
  epochs: 12
  epoch_time_s: 1.8333
  epoch_time_estimated: false
  hardware: 1 core of AMD EPYC (family 23, model 1)
  data_fingerprint: 794c460e2b442769
  seeds:
  - 1000
  - 1001
  - 1002
  portions:
    train: 1.0
    train_floor: 20
    val: 1.0
    held_out: 0.0
  higher_fidelity:
    metric: 0.8666666666666667
    epochs: 21
    data_fraction: 1.0
