# The courier, with a depth camera beside its lidar.
format_version: 3
radius_m: 0.3
height_m: 0.9
mass_kg: 25.0
wheel_radius_m: 0.08
wheel_separation_m: 0.45
max_linear_mps: 1.0
max_reverse_mps: 0.3
max_angular_radps: 2.0
# High enough for both limits at once.
max_wheel_mps: 1.45
linear_accel_mps2: 2.0
angular_accel_radps2: 8.0
lidar:  # At its centre, and at the height of people's shins
  z_m: 0.25
  beams: 360
  range_min_m: 0.12
  range_max_m: 10.0
lidar_2:  # 87° by 58°, on the front, looking a little down
  x_m: 0.28
  z_m: 0.6
  pitch_rad: 0.17
  beams: 160
  angle_min_rad: -0.759
  field_of_view_deg: 87
  layers: 94
  lowest_deg: -29
  highest_deg: 29
  range_min_m: 0.2
  range_max_m: 6.0
