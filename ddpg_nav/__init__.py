"""Mapless navigation for ROS 2 robots, learned with DDPG.

The public Python interface is what `__all__` lists, plus the Gymnasium id
`ddpg_nav/Navigate-v0`. Every submodule is private and may change in any release.
"""

import importlib as _importlib
import importlib.util as _importlib_util
import typing as _typing

if _typing.TYPE_CHECKING:
    from ddpg_nav.env.sb3_env import make_sb3_env
    from ddpg_nav.perception.clouds import Cloud
    from ddpg_nav.perception.scan import Scan
    from ddpg_nav.policy.loading import load_policy, make_policy

__all__ = ["Cloud", "Scan", "load_policy", "make_policy", "make_sb3_env"]
__version__ = "0.1.0"

_MODULE_OF = {
    "Cloud": "ddpg_nav.perception.clouds",
    "Scan": "ddpg_nav.perception.scan",
    "load_policy": "ddpg_nav.policy.loading",
    "make_policy": "ddpg_nav.policy.loading",
    "make_sb3_env": "ddpg_nav.env.sb3_env",
}


def __getattr__(name: str) -> _typing.Any:
    # Lazy, because `ros2 launch` imports this package in the system's Python, which may lack
    # the libraries that the node's own Python has.
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'ddpg_nav' has no attribute '{name}'")
    return getattr(_importlib.import_module(_MODULE_OF[name]), name)


if _importlib_util.find_spec("gymnasium"):  # A robot's light install has none.
    _importlib.import_module("gymnasium").register(
        "ddpg_nav/Navigate-v0",
        entry_point="ddpg_nav.env.gymnasium_env:NavigateEnv",
        vector_entry_point="ddpg_nav.env.gymnasium_env:NavigateVectorEnv",
    )
