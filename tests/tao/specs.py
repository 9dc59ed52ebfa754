"""A small spec of each network."""

from sweeper.tao.spec import read_spec

ACTION = """\
results_dir: /results  # one for each run
model:
  model_type: rgb
  backbone: resnet_18
  rgb_seq_length: 8
  input_height: 32
  input_width: 32
dataset:
  train_dataset_dir: /data/first
  val_dataset_dir: /data/second
  label_map: {wave: 0, jump: 1}
  batch_size: 4
  workers: 1
train:
  optim:
    lr: 0.001
  num_epochs: 20
  checkpoint_interval: 5
"""
OLD_ACTION = """\
gpu_ids:
- 0
- 1
model_config:
  model_type: rgb
  backbone: resnet18
  input_type: "3d"
train_config:
  epochs: 30
dataset_config:
  label_map: {wave: 0, jump: 1}
  output_shape:
  - 112
  - 224
"""
TINY = """\
yolov4_config {
  big_anchor_shape: "[(100.00, 50.00),(60.5, 20)]"
  mid_anchor_shape: "[(30.00, 10.00), (8, 4)]"  # from kmeans
  arch: "cspdarknet_tiny"
}
training_config {
  batch_size_per_gpu: 4
  num_epochs: 80
  learning_rate { soft_start_cosine_annealing_schedule {
    min_learning_rate: 1e-7
    max_learning_rate: 1e-4 } }
}
augmentation_config {
  output_width: 128
  output_height: 64
  mosaic_prob: 0.5
  mosaic_min_ratio:0.2
}
dataset_config {
  data_sources: {
    label_directory_path: "/data/first/label"
    image_directory_path: "/data/first/image"
  }
  target_class_mapping { key: "car" value: "car" }
  target_class_mapping { key: "van" value: "car" }
  target_class_mapping { key: "cyclist" value: "cyclist" }
  validation_data_sources: {
    label_directory_path: "/data/second/label"
    image_directory_path: "/data/second/image"
  }
}
"""
YOLO = TINY.replace(
    '"cspdarknet_tiny"', '"resnet"\n  nlayers: 18\n  small_anchor_shape: "[(2, 2)]"'
)
DETECTNET = """\
dataset_config {
  data_sources { tfrecords_path: "/data/records/*" image_directory_path: "/data/first" }
  target_class_mapping { key: "car" value: "car" }
  validation_fold: 0
}
augmentation_config {
  preprocessing {
    output_image_width: 80
    output_image_height: 48
  }
}
model_config { arch: "resnet" num_layers: 18 }
training_config { batch_size_per_gpu: 4 num_epochs: 120 }
bbox_rasterizer_config {}
"""
UNET = """\
model_config {
  model_input_width: 64
  model_input_height: 64
  arch: "resnet"
  num_layers: 18
}
training_config {
  batch_size: 2
  epochs: 50
  learning_rate:0.0001
}
dataset_config {
  augment: False
  train_images_path: "/data/a"
  train_masks_path: "/data/b"
  val_images_path: "/data/c"
  val_masks_path: "/data/d"
  data_class_config {
    target_classes { name: "person" mapping_class: "person" label_id: 1 }
    target_classes { name: "ground" mapping_class: "ground" label_id: 0 }
    target_classes { name: "face" mapping_class: "person" label_id: 255 }
  }
}
"""
BY_NETWORK = {
    "action_recognition": ACTION,
    "yolo_v4": YOLO,
    "yolo_v4_tiny": TINY,
    "detectnet_v2": DETECTNET,
    "unet": UNET,
}


def spec_at(folder, text):
    (path := folder / "spec.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_spec(path)
