# Sweeps TAO's detectnet_v2 itself. Each trial gets a copy of the spec with its own knobs.
# Check the image and TAO's arguments against how you train today, then: sweeper run THIS_FILE
setup:
  [
    "{python}", -m, sweeper, tao, apply, $spec,
    $assignments,
    --set, validation_interval=1,
    --epochs, "{epochs}", -o, "{trial_dir}/spec.txt",
  ]
command:
  [
    docker, run, --cidfile, "{cid_file}", --gpus, '"device={gpu_uuids}"',
    --cpuset-cpus, "{core_ids}", --memory, "{max_ram_bytes}", --shm-size, 16g,
    $mounts-v, "{trial_dir}:/sweeper", -e, PYTHONUNBUFFERED=1,
    $image,
    detectnet_v2, train, -e, /sweeper/spec.txt, -r, /sweeper/results, --gpus, "{gpus_per_trial}",
    -k, nvidia_tlt, # the key of your .tlt weights
    # --use_amp,
  ]
cleanup: [docker, rm, -f, "{container_id}"]

metric: mAP
results:
  first_epoch: 1
  percent: true
  patterns:
    # The heading of a validation. Its line with the loss comes only as the next epoch starts.
    - '^Epoch (?P<epoch>\d+)/\d+ *$$'
    - 'Mean average_precision \(in %\): *(?P<metric>[\d.]+)'

epochs: $epochs
speed_knobs: $speed_knobs
baseline:
$baseline
# To add a knob that `sweeper tao show` lists, also give it a --set under `setup`.
knobs:
$knobs
