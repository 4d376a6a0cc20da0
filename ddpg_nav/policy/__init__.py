"""Private. The policy file, NumPy inference and the guard's rules."""
