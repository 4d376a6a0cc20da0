# Clearpath Jackal with a front lidar, as the BARN benchmark uses it. Lengths are from its centre.
format_version: 1
name: jackal
# Over the wheels.
footprint_m: [0.229, 0.208, -0.229, 0.208, -0.229, -0.208, 0.229, -0.208]
height_m: 0.30
mass_kg: 17.0
wheel_radius_m: 0.098
wheel_separation_m: 0.376
max_linear_mps: 2.0
max_reverse_mps: 2.0
max_angular_radps: 4.0
# High enough for both limits at once: the controller limits no single wheel.
max_wheel_mps: 2.752
linear_accel_mps2: 20.0
angular_accel_radps2: 25.0
lidar:
  x_m: 0.055
  z_m: 0.28
  beams: 720
  angle_min_rad: -2.3561945
  field_of_view_deg: 270.0
  range_min_m: 0.1
  range_max_m: 30.0
