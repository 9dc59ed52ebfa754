"""The cache of decoded pixels, and the readers that use it."""
