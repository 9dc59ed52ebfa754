"""What each knob costs and buys. Start reading at `effect.py`."""
