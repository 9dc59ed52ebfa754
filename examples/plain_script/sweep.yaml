# Sweeps a script that knows nothing of sweeper, by reading its log:
#   sweeper run examples/plain_script/sweep.yaml --budget 3m
command: ["{python}", train.py, --epochs, "{epochs}", --seed, "{seed}",
          --size, "{size}", --width, "{width}", --lr, "{lr}"]
metric: accuracy
results:
  # Epoch 2/3  loss 0.4172  took 0.412s  accuracy 87.5%
  patterns:
    - 'Epoch (?P<epoch>\d+)/\d+ +loss (?P<loss>\S+) +took (?P<epoch_time_s>[\d.]+)s +accuracy (?P<metric>[\d.]+%)'
epochs: 3
baseline: {size: 32, width: 32, lr: 0.01}
knobs:
  size: [16, 24, 32]
  width: [8, 16, 32]
  lr: {low: 1e-3, high: 3e-2, log: true}
