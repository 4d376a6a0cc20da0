# Textbook DDPG on ten beams ahead, the previous action and the goal in polar form.
/**:
  ros__parameters:
    format_version: 2
    world: [stage1]
    observation:
      sectors: 10
      field_of_view_deg: 180.0
      motion_steps: 0
      tracks: false
      footprint: false
      blind_spots: false
      memory: false
      max_range_m: 3.5
      ranges: linear
      goal: polar
      velocity: false
      previous_action: true
    action:
      period_s: 0.2
      max_linear_mps: 0.25
      max_angular_radps: 0.5
      reverse: false
      ramp: false
      brake: false
    episode:
      max_steps: 500
    reward:
      progress: 500.0
      progress_along: line
      arrival: 120.0
      collision: -100.0
      drove_into: 0.0
      off_path: 0.0
      time: 0.0
      proximity: 0.0
      proximity_m: 0.12
      proximity_s: 0.0
      steering: 0.0
      personal_space: 0.0
      reverse: 0.0
      braking: 0.0
    randomise:
      odometry_drift: 0.02
      lost_run_deg: 0.0
      false_returns: 0.0
      mixed_pixels: 0.0
      sweep_s: 0.0
    agent:
      hidden: [400, 300]
      layer_norm: false
      actor_lr: 0.0001
      critic_lr: 0.001
      final_lr_share: 0.05
      gamma: 0.985
      tau: 0.02
      n_step: 1
      batch_size: 128
      reward_scale: 0.01
      smoothness: 0.0
      speed_smoothness: 0.0
      mirror: false
    noise:
      start: 1.0
      floor: 0.1
      half_life_steps: 100000
      calmest_share: 1.0
    train:
      updates_per_step: 2
      memory: false
      caution_ramp: 0.0
