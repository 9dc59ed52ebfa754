# On a GPU, these entries replace those of object_detection.yaml.
# Sizes that the card or the data cannot hold are then left out; see docs/reference.md.
knobs:
  input_size: [256, 384, 512, 640, 896]
  backbone: [resnet18, resnet34, resnet50]
  batch_size: [8, 16, 32, 64, 128]
