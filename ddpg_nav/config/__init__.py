"""Private. Typed settings and robot profiles."""
