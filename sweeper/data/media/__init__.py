"""Decoding videos, folders of frames and images."""
