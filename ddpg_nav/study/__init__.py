"""Private. Experiments: sweeps of runs, and their figures and tables."""
