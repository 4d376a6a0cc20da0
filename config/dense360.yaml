# Textbook DDPG on all 360 beams, with short episodes.
/**:
  ros__parameters:
    format_version: 1
    world: [stage1]
    observation:
      sectors: 360
      motion_steps: 0
      blind_spots: false
      memory: false
    episode:
      max_steps: 200
    reward:
      progress_along: line
    agent:
      hidden: [256, 256]
      layer_norm: false
      n_step: 1
      actor_lr: 0.0001
      critic_lr: 0.001
      final_lr_share: 0.05
      tau: 0.02
      batch_size: 128
      replay_size: 100000
    noise:
      kind: ou
      calmest_share: 1.0
