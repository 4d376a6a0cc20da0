"""The navigator's compiled inner loops, which simulators use."""

from ddpg_nav.perception import kernels as perception
from ddpg_nav.planner import kernels as planner

COMPILED_KERNELS = {**perception.KERNELS, **planner.KERNELS}
