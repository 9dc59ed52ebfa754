"""Records and pure decisions: knobs, spaces, events, the front and the pick."""
