"""The rolling costmap that turns a goal into sub-goals, the global planner, and the stop check."""
