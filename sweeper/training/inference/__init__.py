"""What a task adds so that its trained model can be used on new files."""
