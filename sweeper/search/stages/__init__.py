"""A sweep's stages, in order: `anchor`, `walk`, `race`, `finalists` and `confirm`."""
