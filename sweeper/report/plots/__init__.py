"""The Pareto plot: what it shows, and its picture."""
