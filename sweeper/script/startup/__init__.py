"""The folder that goes on a command's PYTHONPATH, so that its Python loads our hook at start-up.

All of it runs in the user's own environment. So it imports only the standard library, by relative
names, and keeps to Python 3.8. `sweeper.script.hook` is the other end.
"""
