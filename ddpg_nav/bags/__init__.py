"""Private. Reading, measuring and replaying bags, and the report. No ROS here."""
