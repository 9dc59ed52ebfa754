# The default search space. To change it, copy this file and run `sweeper run YOUR_COPY.yaml`.
# It spans more than any one machine can afford: the sweep trains what its budget allows.
task: action_recognition
epochs: 12

# What the pick is compared with. Put your present configuration here.
baseline:
  rgb_seq_length: 32
  input_size: 112
  backbone: resnet18
  batch_size: 32
  workers: 8
  amp: false

# A list is a choice, {low, high, log} is a range, and a single value is fixed.
# A knob that is not listed keeps the baseline's value, or else its default.
knobs:
  rgb_seq_length: [3, 8, 16, 32]
  sample_strategy: [random_interval, consecutive]
  sample_rate: [1, 2, 4] # only for consecutive
  subtract_mean_frame: [false, true]
  input_size: [64, 112, 160, 224]
  # Frames as channels; one by one, averaged; the same with temporal shift; a 3D network.
  input_type: [2d, tsn, tsm, 3d_tao]
  # The first two are timm's smallest ResNets, which a CPU can afford. They have no 3d form.
  # s3d is a 3D network with weights from Kinetics. By default only a sweep on a GPU searches it.
  backbone: [test_resnet, resnet10t, resnet18, resnet50, s3d]
  pretrained: [true, false]
  horizontal_flip_prob: [0, 0.5] # mirroring may help, or may turn one class into another
  batch_size: [8, 16, 32, 64]
  lr: {low: 3e-4, high: 1e-2, log: true} # for AdamW; SGD wants about ten times more
  amp: [false, true]
  workers: [0, 2, 4, 8, 16] # chosen by probes, up to the cores that a trial has
  cache: [false, true] # chosen by probes, here and in any space that does not list it
