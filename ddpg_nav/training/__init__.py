"""Private. The training loop, evaluation, run folders and plots."""
