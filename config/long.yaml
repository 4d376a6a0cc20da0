# For a run of ten million steps or more, with a fast robot among people.
/**:
  ros__parameters:
    format_version: 2
    observation:
      people: 5
    action:
      max_angular_radps: 1.5
    reward:
      drove_into: -50.0
      steering: -0.5
    agent:
      hidden: [256, 192]
      actor_lr: 0.0007
      critic_lr: 0.0015
      tau: 0.03
      n_step: 5
      batch_size: 512
      replay_size: 1000000
    noise:
      half_life_steps: 1500000
    train:
      robots: 256
      workers: 2
      caution_ramp: 0.13
      checkpoint_s: 600.0
