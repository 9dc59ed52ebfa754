"""A module for each layout of labelled videos. Its `LAYOUT` reads a `Listing`."""
