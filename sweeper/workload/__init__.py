"""From a user's options to a resolved task, space, data set and weights."""
