# Sweeps TAO's unet itself. Each trial gets a copy of the spec with its own knobs.
# Check the image and TAO's arguments against how you train today, then: sweeper run THIS_FILE
setup:
  [
    "{python}", -m, sweeper, tao, apply, $spec,
    $assignments,
    --epochs, "{epochs}", -o, "{trial_dir}/spec.txt",
  ]
command:
  [
    docker, run, --cidfile, "{cid_file}", --gpus, '"device={gpu_uuids}"',
    --cpuset-cpus, "{core_ids}", --memory, "{max_ram_bytes}", --shm-size, 16g,
    $mounts-v, "{trial_dir}:/sweeper", -e, PYTHONUNBUFFERED=1,
    $image,
    unet, train, -e, /sweeper/spec.txt, -r, /sweeper/results, --gpus, "{gpus_per_trial}",
    -k, nvidia_tlt, # the key of your .tlt weights
    -n, model, --use_amp, # the spec's use_amp, which the knob sets, has the last word
    # -m, /path/of/pretrained/weights.hdf5,
  ]
# UNet does not validate while it trains.
evaluate:
  [
    docker, run, --cidfile, "{cid_file}", --gpus, '"device={gpu_uuids}"',
    --cpuset-cpus, "{core_ids}", --memory, "{max_ram_bytes}", --shm-size, 16g,
    $mounts-v, "{trial_dir}:/sweeper", -e, PYTHONUNBUFFERED=1,
    $image,
    unet, evaluate, -e, /sweeper/spec.txt, -m, /sweeper/results/weights/model.tlt,
    -o, /sweeper/evaluation, -k, nvidia_tlt,
  ]
cleanup: [docker, rm, -f, "{container_id}"]

metric: miou
results:
  first_epoch: 1
  patterns: # its "Time taken" is the epoch before's, so sweeper's own clock is used
    - 'Epoch: (?P<epoch>[\d.]+)/\d+:, Cur-Step: \d+, loss\(\w+\): (?P<loss>[\w.+-]+)'
    - 'Mean IOU: *(?P<metric>[\d.]+)'

epochs: $epochs
speed_knobs: $speed_knobs
baseline:
$baseline
# To add a knob that `sweeper tao show` lists, also give it a --set under `setup`.
knobs:
$knobs
