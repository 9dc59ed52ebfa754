"""Reading data sets as people keep them, and decoding their samples."""
