#!/usr/bin/env bash
# Trains the shipped policies again, into policies/. Name robots to train only those.
set -euo pipefail
robots=("$@")
[ $# -gt 0 ] || robots=(burger waffle_pi turtlebot4)
for robot in "${robots[@]}"; do
  run=$(mktemp -d)
  ddpg-nav train --robot "$robot" --steps 1500000 --out "$run" \
    --set train.margin_m=0.02  # Room for the guard.
  cp "$run/policy.npz" "$(dirname "$0")/../policies/$robot.npz"
  rm -r "$run"
done
