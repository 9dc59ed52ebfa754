"""What the machine has and what a program uses: cores, host RAM, GPUs and processes."""
