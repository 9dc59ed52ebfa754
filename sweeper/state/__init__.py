"""The journal's events, and the state of a sweep that they fold into."""
