# The default search space. To change it, copy this file and run `sweeper run YOUR_COPY.yaml`.
# It spans more than any one machine can afford: the sweep trains what its budget allows.
task: image_classification
epochs: 4

# What the pick is compared with. Put your present configuration here.
baseline:
  input_size: 224
  backbone: resnet18
  batch_size: 32
  workers: 8
  amp: false
  lr: 5e-3

# A list is a choice, {low, high, log} is a range, and a single value is fixed.
# A knob that is not listed keeps the baseline's value, or else its default.
knobs:
  input_size: [96, 160, 224] # each about twice the work of the one before
  backbone: [test_resnet, resnet18, resnet50] # the first is timm's smallest, for a CPU
  frozen_fraction: [0, 0.5, 0.75, 1] # only for a backbone with pretrained weights
  horizontal_flip_prob: [0, 0.5] # mirroring may help, or may turn one class into another
  batch_size: [16, 32, 64]
  lr: {low: 2e-3, high: 2e-2, log: true} # for AdamW; SGD wants about ten times more
  amp: [false, true]
  workers: [0, 2, 4, 8, 16] # chosen by probes, up to the cores that a trial has
  cache: [false, true] # chosen by probes, here and in any space that does not list it
