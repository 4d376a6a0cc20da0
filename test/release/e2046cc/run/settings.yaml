/**:
  ros__parameters:
    format_version: 1
    world:
    - everything
    robot: burger
    sim: builtin
    max_speed: 0.0
    curriculum: /tmp/lab/curriculum.yaml
    seed: 5
    steps: 512
    minutes: 0.0
    device: cpu
    pretrain: false
    observation:
      sectors: 36
      field_of_view_deg: 360.0
      history: 1
      motion_steps: 0
      tracks: true
      footprint: false
      blind_spots: true
      memory: true
      max_range_m: 3.5
      ranges: reciprocal
      goal: sincos
      velocity: true
      previous_action: true
    action:
      period_s: 0.2
      max_linear_mps: 0.0
      max_angular_radps: 1.5
      reverse: true
      ramp: true
      brake: false
    episode:
      arrival_m: 0.2
      docking: false
      min_goal_m: 1.0
      max_goal_m: 10.0
      time_limit_s: 80.0
      max_steps: 10
      chain_goals: false
      people: 0
      make_way: 1.0
      localisation_error_m: 0.0
    reward:
      progress: 3.0
      progress_along: path
      arrival: 2.0
      collision: -12.0
      time: -0.15
      proximity: -1.5
      proximity_m: 0.15
      proximity_s: 0.0
      steering: 0.0
      personal_space: -0.5
      reverse: -3.0
      braking: 0.0
    randomise:
      range_noise_m: 0.02
      dropout: 0.2
      blind_zone: true
      scan_delay_s: 0.15
      command_delay_s: 0.2
      time_constant_s: 0.1
      gain: 0.1
      odometry_drift: 0.02
    agent:
      algorithm: ddpg
      hidden:
      - 16
      - 16
      layer_norm: true
      actor_lr: 0.0015
      critic_lr: 0.003
      final_lr_share: 0.02
      gamma: 0.98
      tau: 0.05
      n_step: 6
      batch_size: 32
      replay_size: 5000
      priority: 0.0
      reward_scale: 1.0
      saturation_penalty: 0.003
      smoothness: 0.55
      speed_smoothness: 0.0
      mirror: true
      twin_critics: false
      policy_delay: 1
      target_noise: 0.0
      target_noise_clip: 0.5
      critic_warmup: 2000
    imitation:
      method: ddpg
      weight: 1.0
    noise:
      kind: gaussian
      warmup_steps: 256
      start: 0.45
      floor: 0.15
      half_life_steps: 500000
      calmest_share: 0.1
      bound: 2.0
      ou_theta: 0.15
    train:
      robots: 16
      updates_per_step: 2
      margin_m: 0.01
      max_goal_m: 6.0
      memory: true
      caution_ramp: 0.6
      snapshot_steps: 0
      validations: 1
      validation_episodes: 2
      checkpoint_s: 30.0
      tensorboard: false
      live: false
    parts:
      reward: ''
      observation: ''
      actor: ''
      critic: ''
      world: ''
    ros:
      instances: 1
      robots: 0
      load_kg: 0.0
      model: ''
      pretrain_steps: 1500000
      updates_per_step: 4
      validations: 2
      validation_episodes: 20
      real_time_factor: 0.0
      timeout_s: 60.0
    drive:
      waypoint_frame: start
      random_goal_m: 0.0
      final_heading: true
      patience_s: 40.0
      last_stretch: true
      keep_costmap: false
      gap_s: 3.0
      cmd_vel_type: auto
      guard: auto
    trial:
      pose_topic: ''
      server: ''
    guard:
      margin_m: 0.035
      lookahead_s: 0.8
      sensor_timeout_s: 0.6
      deadman_button: -1
