# Trains a policy like `any`, which drives a range of robots. It is validated on the courier.
/**:
  ros__parameters:
    format_version: 2
    robot: courier
    steps: 8000000
    # Each of these gets one turn beside the 20 to 30 of `everything`.
    world: [everything, encounters, encounters, empty, empty, empty,
            passage, path, door, bay, passage, path, door, bay, passage, path, door, bay]
    observation:
      body: true
    reward:
      off_path: -16.0  # With the usual weight, fast robots cut bends.
      drove_into: -50.0  # People are a small share of these worlds.
    agent:
      hidden: [256, 192]
      replay_size: 3000000  # It holds the steps of about 230 robots.
    train:
      robots: 64  # With fewer at once, a run meets more profiles.
      updates_per_step: 2
      caution_ramp: 0.2
      validations: 1
      checkpoint_s: 600.0  # A checkpoint has over a gigabyte.
