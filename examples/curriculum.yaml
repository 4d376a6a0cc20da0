# ddpg-nav train --world crowd --curriculum curriculum.yaml
format_version: 1
stages:
  # Near goals in an empty room, until nine in ten episodes arrive.
  - world: stage1
    episode.max_goal_m: 2.5
    until_success: 0.9
  # Then walls and pillars, until the success or the steps are reached.
  - world: clutter
    until_success: 0.8
    until_steps: 150000
  # After the last stage, the run goes on with its own world and settings.
