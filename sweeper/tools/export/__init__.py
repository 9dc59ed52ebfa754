"""`sweeper export`: a trained model as an ONNX file. Start at `run.py`."""
