"""`report.html`: one file that works offline. `render.py` puts it together."""
