# The default search space. To change it, copy this file and run `sweeper run YOUR_COPY.yaml`.
# It spans more than any one machine can afford: the sweep trains what its budget allows.
task: segmentation
epochs: 8

# What the pick is compared with. Put your present configuration here.
baseline:
  input_size: 512
  backbone: resnet18
  batch_size: 8
  workers: 8
  amp: false
  lr: 5e-3

# A list is a choice, {low, high, log} is a range, and a single value is fixed.
# A knob that is not listed keeps the baseline's value, or else its default.
knobs:
  input_size: [128, 192, 256, 384, 512, 640] # the width; the height follows the images' shape
  decoder_width: [8, 16, 32]
  backbone: [test_resnet, resnet18, resnet50] # the first is timm's smallest, for a CPU
  frozen_fraction: [0, 0.75] # only for a backbone with pretrained weights
  batch_size: [4, 8, 16]
  lr: {low: 2e-3, high: 2e-2, log: true} # for AdamW; SGD wants about ten times more
  amp: [false, true]
  workers: [0, 2, 4, 8, 16] # chosen by probes, up to the cores that a trial has
  cache: [false, true] # chosen by probes, here and in any space that does not list it
