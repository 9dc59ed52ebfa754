"""The only home of NVIDIA TAO's formats. Nothing here imports torch."""
