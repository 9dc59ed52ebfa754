# Sweeps a Lightning script. Its callback prints the lines that sweeper reads.
#   pip install lightning
#   sweeper run examples/lightning/sweep.yaml --budget 5m
command: ["{python}", train.py, --epochs, "{epochs}", --seed, "{seed}",
          --size, "{size}", --width, "{width}", --lr, "{lr}", --workers, "{workers}",
          --data-fraction, "{data_fraction}",                 # a short budget uses part of the data
          --checkpoint, "{checkpoint}", --resume, "{resume}"] # a trial can pause and go on
metric: val_acc
speed_knobs: [workers]
epochs: 3
baseline: {size: 32, width: 32, lr: 0.01, workers: 0}
knobs:
  size: [16, 24, 32]
  width: [8, 16, 32]
  lr: {low: 1e-3, high: 3e-2, log: true}
  workers: [0, 1]
