"""Private. Driving with no ground truth: perception, the guard's rules and goals. No ROS here."""
