# Poses are in the world's frame: x and y in metres, yaw in radians.
format_version: 1
world: stage2
repeats: 2
trials:
  - {name: across the middle, start: [-1.2, 0, 0], goal: [1, 0]}
  - {name: round a pillar, start: [0.5, 0.4, 0.6], goal: [1.8, 1.5]}
  - {name: turn back, start: [1.5, -2, 0], goal: [0, -2]}
