# Poses are in the world's frame: x and y in metres, yaw in radians.
format_version: 1
world: stage2
repeats: 2
trials:
  - {name: between the pillars, start: [-1.5, 0, 0], goal: [0.5, 0]}
  - {name: round a pillar, start: [0, 0, 0.7], goal: [1.8, 1.5]}
  - {name: turn back, start: [0, 0, 0], goal: [-1.5, 0]}
