# Textbook DDPG on all 360 beams, with short episodes.
/**:
  ros__parameters:
    format_version: 2
    world: [stage1]
    observation:
      sectors: 360
      motion_steps: 0
      tracks: false
      footprint: false
      blind_spots: false
      memory: false
      max_range_m: 3.5
      ranges: reciprocal
    action:
      period_s: 0.2
      max_angular_radps: 0.0
      reverse: false
      ramp: false
      brake: false
    episode:
      max_steps: 200
    reward:
      progress: 3.0
      progress_along: line
      arrival: 2.0
      collision: -5.0
      drove_into: 0.0
      off_path: 0.0
      time: -0.1
      proximity: -0.6
      proximity_m: 0.12
      proximity_s: 0.0
      steering: -0.1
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
      hidden: [256, 256]
      layer_norm: false
      actor_lr: 0.0001
      critic_lr: 0.001
      final_lr_share: 0.05
      gamma: 0.985
      tau: 0.02
      n_step: 1
      batch_size: 128
      replay_size: 100000
      smoothness: 0.0
      speed_smoothness: 0.0
      mirror: false
    noise:
      kind: ou
      start: 0.3
      floor: 0.15
      half_life_steps: 1000000
      calmest_share: 1.0
    train:
      updates_per_step: 2
      memory: false
      caution_ramp: 0.0
