# For a fast robot in tight places. Training on a BARN folder starts from these by itself.
/**:
  ros__parameters:
    format_version: 2
    observation:
      sectors: 72
      motion_steps: 0
      tracks: false
      footprint: true
      max_range_m: 5.0
    action:
      period_s: 0.1
      max_linear_mps: 1.5
      max_angular_radps: 2.0
      reverse: false
      ramp: false
    reward:
      progress: 1.0
      arrival: 2.0
      collision: -15.0
      drove_into: 0.0
      time: -0.2
      proximity: -2.0
      proximity_m: 0.12
      proximity_s: 0.0
      steering: -0.1
      personal_space: 0.0
      reverse: 0.0
      braking: 0.0
    randomise:
      odometry_drift: 0.02
    agent:
      hidden: [128, 128]
      gamma: 0.985
      n_step: 8
      saturation_penalty: 0.001
      smoothness: 0.0
      speed_smoothness: 0.0
      mirror: true
    noise:
      start: 0.3
      floor: 0.15
      half_life_steps: 1000000
    train:
      updates_per_step: 4
      memory: true
      caution_ramp: 0.4
