#!/usr/bin/env bash
# Trains the shipped policies again, into policies/. Name robots to train only those.
# The Jackal's needs a BARN folder in $BARN. The others are seed 0 of the benchmark's runs.
set -euo pipefail

# Half of its episodes are BARN's. It learns to be quick first, and then to steer smoothly.
train_jackal() {
  local flags=(--robot jackal --set train.validations=1)
  for world in clutter path passage clutter door rooms; do flags+=(--world "$BARN" --world "$world"); done
  ddpg-nav train "${flags[@]}" --out "$1/quick" --steps 1500000 --set train.validation_episodes=100
  ddpg-nav train "${flags[@]}" --out "$1/smooth" --policy "$1/quick" --steps 300000 \
    --set train.validation_episodes=20 --set train.caution_ramp=0 --set noise.start=0.15 \
    --set agent.smoothness=0.4 --set agent.speed_smoothness=0.1 --set agent.actor_lr=5e-4 --set agent.critic_lr=1e-3
  # Validation gives no credit for smoothness, so the last actor is the one to ship.
  cp "$1/smooth/latest.npz" "$1/policy.npz" || cp "$1/smooth/policy.npz" "$1/policy.npz"
}

robots=("$@")
[ $# -gt 0 ] || robots=(burger waffle_pi turtlebot4 courier jackal)
for robot in "${robots[@]}"; do
  run=$(mktemp -d)
  case $robot in
    jackal) train_jackal "$run" ;;
    burger | waffle_pi) ddpg-nav train --robot "$robot" --out "$run" --steps 2000000 --set train.validations=1 ;;
    *) ddpg-nav train --robot "$robot" --out "$run" --steps 2800000 --set train.validations=1 ;;
  esac
  cp "$run/policy.npz" "$(dirname "$0")/../policies/$robot.npz"
  rm -r "$run"
done
