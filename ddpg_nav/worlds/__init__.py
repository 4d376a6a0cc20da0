"""Private. Geometry, world readers and generators, and episode sampling."""
