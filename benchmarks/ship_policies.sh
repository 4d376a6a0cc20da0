#!/usr/bin/env bash
# Trains the shipped policies again, into policies/. Name robots to train only those.
# They keep a wider margin than the default, as room for the guard, and learn in smaller steps.
set -euo pipefail
robots=("$@")
[ $# -gt 0 ] || robots=(burger waffle_pi turtlebot4)
for robot in "${robots[@]}"; do
  run=$(mktemp -d)
  ddpg-nav train --robot "$robot" --steps 1500000 --out "$run" \
    --set train.margin_m=0.02 \
    --set agent.actor_lr=5e-4 --set agent.critic_lr=1e-3 --set agent.final_lr_share=0.05 \
    --set agent.tau=0.02
  cp "$run/policy.npz" "$(dirname "$0")/../policies/$robot.npz"
  rm -r "$run"
done
