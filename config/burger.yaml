# TurtleBot 3 Burger. Lengths are from the middle of the wheel axle: x ahead, y left.
format_version: 1
name: burger
# x, y of each corner of the convex outline around body and wheels.
footprint_m: [0.038, 0.070, 0.033, 0.089, -0.033, 0.089, -0.102, 0.070,
              -0.102, -0.070, -0.033, -0.089, 0.033, -0.089, 0.038, -0.070]
height_m: 0.192
mass_kg: 1.0
wheel_radius_m: 0.033
wheel_separation_m: 0.160
# The firmware enforces these, which are below the advertised 0.22 m/s and 2.84 rad/s.
max_linear_mps: 0.211
max_reverse_mps: 0.211
max_angular_radps: 2.635
max_wheel_mps: 0.267
# Assumed: the firmware has no ramp, and the motors' own is not published.
linear_accel_mps2: 1.0
angular_accel_radps2: 10.0
lidar:  # LDS-01
  x_m: -0.032
  z_m: 0.182
  beams: 360
  range_min_m: 0.12
  range_max_m: 3.5
  blind_m: 0.16  # LDS-02
