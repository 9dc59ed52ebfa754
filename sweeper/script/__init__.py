"""A user's own program as a trial. Imports no torch.

`run` starts an `invocation`. Its output is cut into `lines`, read as `metrics`, and put together
into `epochs`, whose `durations` give its `timing`.
"""
