"""The training loop, and a job for each network."""
