# TurtleBot 3 Waffle Pi. Lengths are from the middle of the wheel axle: x ahead, y left.
format_version: 1
name: waffle_pi
footprint_m: [0.069, 0.133, 0.033, 0.153, -0.033, 0.153, -0.197, 0.133,
              -0.197, -0.133, -0.033, -0.153, 0.033, -0.153, 0.069, -0.133]
height_m: 0.141
mass_kg: 1.8
wheel_radius_m: 0.033
wheel_separation_m: 0.287
max_linear_mps: 0.26
max_reverse_mps: 0.26
max_angular_radps: 1.82
max_wheel_mps: 0.267
# Assumed: the firmware has no ramp, and the motors' own is not published.
linear_accel_mps2: 1.0
angular_accel_radps2: 7.0
lidar:  # LDS-01
  x_m: -0.064
  z_m: 0.132
  beams: 360
  range_min_m: 0.12
  range_max_m: 3.5
  blind_m: 0.16  # LDS-02
