"""The backend of a real robot, with its goals and safety stops. It needs no ROS."""
