# On a GPU, these entries replace those of action_recognition.yaml.
# Sizes that the card or the data cannot hold are then left out; see docs/reference.md.
baseline:
  input_size: 224
knobs:
  input_size: [112, 160, 224]
  backbone: [resnet18, resnet34, resnet50, s3d]
  batch_size: [8, 16, 32, 64, 128]
