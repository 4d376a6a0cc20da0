"""The navigator's compiled inner loops, which simulators use."""

from ddpg_nav.perception import kernels as perception
from ddpg_nav.planner import kernels as planner
from ddpg_nav.util.kernels import Kernels

COMPILED_KERNELS = Kernels(perception.KERNELS | planner.KERNELS)
