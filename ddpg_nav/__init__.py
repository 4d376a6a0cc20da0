"""Mapless navigation for ROS 2 robots, learned with DDPG.

The public Python interface is what `__all__` lists, plus the Gymnasium id
`ddpg_nav/Navigate-v0`. Every submodule is private and may change in any release.
"""

from importlib.util import find_spec as _find_spec

from ddpg_nav.policy.loading import load_policy
from ddpg_nav.task.sensing import Scan

__all__ = ["Scan", "load_policy"]
__version__ = "0.1.0"

if _find_spec("gymnasium"):  # A robot's light install has none.
    from gymnasium import register as _register

    _register(
        "ddpg_nav/Navigate-v0",
        entry_point="ddpg_nav.factory:make_env",
        vector_entry_point="ddpg_nav.factory:make_vector_env",
    )
