# TurtleBot 4 Standard: a disc centred on the wheel axle.
format_version: 1
name: turtlebot4
radius_m: 0.171
height_m: 0.351
mass_kg: 3.945
wheel_radius_m: 0.03575
wheel_separation_m: 0.233
# With its default safety settings the base holds to 0.306 m/s and hardly reverses.
max_linear_mps: 0.306
max_reverse_mps: 0.0
max_angular_radps: 1.9
max_wheel_mps: 0.306
linear_accel_mps2: 0.9
angular_accel_radps2: 7.725
lidar:  # RPLIDAR A1M8, turned a quarter turn to the left
  x_m: -0.040
  z_m: 0.193
  yaw_rad: 1.5707963
  beams: 720
  angle_min_rad: -3.1241
  range_min_m: 0.15
  range_max_m: 12.0
