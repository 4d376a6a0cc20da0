#!/usr/bin/env bash
# Trains the shipped policies again, into policies/. Name robots to train only those.
# The Jackal's needs a BARN folder in $BARN.
set -euo pipefail
robots=("$@")
[ $# -gt 0 ] || robots=(burger waffle_pi turtlebot4 jackal)
for robot in "${robots[@]}"; do
  case $robot in
    burger) flags=(--seed 2 --set train.validation_episodes=500) ;;  # The best of seeds 0 to 2, by validation.
    jackal) flags=(--world "$BARN" --steps 2000000 --set train.validations=2) ;;
    *) flags=(--steps 2500000 --set train.validations=2) ;;
  esac
  run=$(mktemp -d)
  ddpg-nav train --robot "$robot" --out "$run" --set train.validation_episodes=300 "${flags[@]}"
  cp "$run/policy.npz" "$(dirname "$0")/../policies/$robot.npz"
  rm -r "$run"
done
