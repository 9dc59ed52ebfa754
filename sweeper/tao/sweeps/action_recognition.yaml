# Sweeps TAO's action_recognition itself. Each trial gets a copy of the spec with its own knobs.
# Check the image and TAO's arguments against how you train today, then: sweeper run THIS_FILE
setup:
  [
    "{python}", -m, sweeper, tao, apply, $spec,
    $assignments,
    --set, validation_interval=1,
    --epochs, "{epochs}", -o, "{trial_dir}/spec.yaml",
  ]
command:
  [
    docker, run, --cidfile, "{cid_file}", --gpus, '"device={gpu_uuids}"',
    --cpuset-cpus, "{core_ids}", --memory, "{max_ram_bytes}", --shm-size, 16g,
    $mounts-v, "{trial_dir}:/sweeper", -e, PYTHONUNBUFFERED=1,
    $image,
    action_recognition, train, -e, /sweeper/spec.yaml, $arguments,
  ]
cleanup: [docker, rm, -f, "{container_id}"]

metric: val_acc
results:
$results

epochs: $epochs
speed_knobs: $speed_knobs
baseline:
$baseline
# To add a knob that `sweeper tao show` lists, also give it a --set under `setup`.
knobs:
$knobs
