#!/usr/bin/env bash
# Trains the shipped policies again, into policies/. Name robots to train only those.
set -euo pipefail
robots=("$@")
[ $# -gt 0 ] || robots=(burger waffle_pi turtlebot4)
for robot in "${robots[@]}"; do
  run=$(mktemp -d)
  ddpg-nav train --robot "$robot" --steps 2000000 --out "$run" \
    --set train.robots=128 --set train.margin_m=0.02 --set train.validation_episodes=1000
  cp "$run/policy.npz" "$(dirname "$0")/../policies/$robot.npz"
  rm -r "$run"
done
