"""The navigator's compiled inner loops, which simulators use."""

from ddpg_nav.navigator.navigator import Kernels
from ddpg_nav.perception import perception
from ddpg_nav.perception.kernels import motion, pool, rate_danger, track_step
from ddpg_nav.planner.kernels import lattice_step, plan_step

COMPILED_KERNELS = Kernels(
    perception.Kernels(pool, motion, track_step, rate_danger), plan_step, lattice_step
)
