# Trains a policy like `any`, which drives a range of robots. It is validated on the courier.
/**:
  ros__parameters:
    format_version: 2
    robot: courier
    steps: 6000000
    # Each of these gets one turn beside the 20 to 30 of `everything`.
    world: [everything, passage, passage, passage, passage, path, path, path]
    observation:
      body: true
    reward:
      off_path: -16.0  # With the usual weight, fast robots cut bends.
    agent:
      hidden: [256, 192]
      replay_size: 2000000  # It holds the steps of about 80 robots.
    train:
      updates_per_step: 4
      caution_ramp: 0.25
      validations: 1
      checkpoint_s: 300.0  # A checkpoint has over a gigabyte.
