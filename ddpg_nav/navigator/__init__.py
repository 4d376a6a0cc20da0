"""The navigator, which turns readings and a goal into a command, wherever the robot is."""
