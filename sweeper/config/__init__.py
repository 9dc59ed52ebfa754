"""What a user can ask for: knobs, spaces, commands, sweep files and configs."""
