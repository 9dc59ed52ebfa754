# On a GPU, these entries replace those of image_classification.yaml.
# Sizes that the card or the data cannot hold are then left out; see docs/reference.md.
baseline:
  batch_size: 64
knobs:
  input_size: [96, 160, 224, 288]
  backbone: [resnet18, resnet34, resnet50]
  batch_size: [16, 32, 64, 128, 256, 512]
