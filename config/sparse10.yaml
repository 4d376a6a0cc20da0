# Textbook DDPG on ten beams ahead, the previous action and the goal in polar form.
/**:
  ros__parameters:
    format_version: 1
    world: [stage1]
    observation:
      sectors: 10
      motion_steps: 0
      blind_spots: false
      memory: false
      field_of_view_deg: 180.0
      ranges: linear
      goal: polar
      velocity: false
      previous_action: true
    action:
      max_linear_mps: 0.25
      max_angular_radps: 0.5
    episode:
      max_steps: 500
    reward:
      progress: 500.0
      progress_along: line
      arrival: 120.0
      collision: -100.0
      time: 0.0
      proximity: 0.0
      steering: 0.0
    agent:
      hidden: [400, 300]
      layer_norm: false
      n_step: 1
      actor_lr: 0.0001
      critic_lr: 0.001
      final_lr_share: 0.05
      tau: 0.02
      batch_size: 128
      reward_scale: 0.01
    noise:
      start: 1.0
      floor: 0.1
      half_life_steps: 100000
      calmest_share: 1.0
