# For a fast robot in tight places. Training on a BARN folder starts from these by itself.
/**:
  ros__parameters:
    format_version: 1
    observation:
      sectors: 72
      max_range_m: 5.0
      motion_steps: 0
      blind_spots: false
      footprint: true
    action:
      period_s: 0.1
      max_linear_mps: 1.5
      max_angular_radps: 2.0
    agent:
      mirror: true
      saturation_penalty: 0.001
    train:
      caution_ramp: 0.4
      memory: true
      updates_per_step: 4
    reward:
      progress: 1.0
      collision: -15.0
      steering: -0.1
      time: -0.2
      proximity: -2.0
      proximity_m: 0.12
