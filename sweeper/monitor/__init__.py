"""What the machine has and what a trial uses: cores, host RAM and GPUs."""
