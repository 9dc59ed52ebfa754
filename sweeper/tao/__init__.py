"""The only home of NVIDIA TAO's formats. Nothing here imports torch. Start at `spec.py`.

A spec's text is parsed into a `Document` (by `yaml_text.py` or `proto_text.py`), which can change
one value and keep every other byte. `networks.py` says which keys hold which knobs; a new network
starts there. The other modules interpret a `Spec`, or edit one.
"""
