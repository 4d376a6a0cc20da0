# The task that Gymnasium and make_policy gave up to release e2046cc: no tracks, and no reversing.
# As a file of version 1 with the older observation, it gets that version's values for the rest.
/**:
  ros__parameters:
    format_version: 1
    world: [mixed]
    observation:
      motion_steps: 4
    train:
      margin_m: 0.0
