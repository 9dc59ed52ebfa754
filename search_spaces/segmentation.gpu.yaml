# On a GPU, these entries replace those of segmentation.yaml.
# Sizes that the card or the data cannot hold are then left out; see docs/reference.md.
baseline:
  batch_size: 16
knobs:
  input_size: [256, 384, 512, 640, 896]
  decoder_width: [16, 32, 64]
  backbone: [resnet18, resnet34, resnet50]
  batch_size: [4, 8, 16, 32, 64]
