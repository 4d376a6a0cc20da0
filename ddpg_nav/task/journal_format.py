"""The journal: JSON texts on one topic that say what a run's policy was given, and what it did.

Each has an `event`:
  begin  format_version, episode, world, shortest_m, goal, arrival_m, exploring, robot (its profile)
  step   scan_stamp, angle_min, angle_increment, mount, pose, velocity, goal, command
  end    the episode's row of `episodes.csv`
Positions are in the odometry frame.
"""

TOPIC = "ddpg_nav/journal"
FORMAT_VERSION = 1
