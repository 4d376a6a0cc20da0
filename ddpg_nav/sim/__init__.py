"""Private. The batched 2D simulator and the environments built on it."""
