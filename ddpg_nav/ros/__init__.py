"""Private. Nodes, and the control of simulators behind ROS topics."""
