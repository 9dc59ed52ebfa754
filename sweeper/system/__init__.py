"""What the machine has and what a job uses: cores, host RAM, GPUs and processes."""
