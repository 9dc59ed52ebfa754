"""Reading a sweep that exists: its state, its knobs' effects, and MLflow's UI."""
