"""Job arrays, run on this machine or on Slurm."""
