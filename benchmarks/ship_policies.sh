#!/usr/bin/env bash
# Trains the shipped policies again, into policies/. Name robots to train only those.
# Each is seed 0 of the benchmark's runs.
set -euo pipefail
robots=("$@")
[ $# -gt 0 ] || robots=(burger waffle_pi turtlebot4 courier any)
for robot in "${robots[@]}"; do
  profile=$robot
  case $robot in
    any) flags=(--config any) profile=courier ;;
    burger | waffle_pi) flags=(--steps 2000000 --set train.validations=1) ;;
    *) flags=(--steps 2800000 --set train.validations=1) ;;
  esac
  run=$(mktemp -d)
  ddpg-nav train --robot "$profile" --out "$run" "${flags[@]}"
  cp "$run/policy.npz" "$(dirname "$0")/../policies/$robot.npz"
  rm -r "$run"
done
