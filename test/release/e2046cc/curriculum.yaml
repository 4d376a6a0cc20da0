format_version: 1
stages:
  - world: stage1
    episode.max_goal_m: 2.5
    until_steps: 320
  - world: clutter
    reward: {collision: -3}
    until_success: 0.8
    until_steps: 320
