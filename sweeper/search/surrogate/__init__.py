"""The models that predict a configuration's score, epoch time and feasibility."""
