"""The settings of simulators behind ROS topics."""

from ddpg_nav.config.files import Section, setting


class RosSettings(Section):
    """Learning through ROS topics, where robots are few and steps are dear."""

    instances: int = setting(1, "Simulators that run side by side, with a robot each.", ge=1, le=16)
    model: str = setting("", "With `attach`, the robot's name in Gazebo. Empty: the profile's.")
    pretrain_steps: int = setting(1_500_000, "Budget of the built-in first phase.", ge=1)
    updates_per_step: int = setting(4, "Updates for each step of each robot.", ge=1)
    validations: int = setting(2, "Validations, spread evenly over the budget.", ge=1, le=1000)
    validation_episodes: int = setting(20, "Episodes in each.", ge=1, le=10_000)
    real_time_factor: float = setting(0.0, "Cap on a simulator's pace; 0 for none.", ge=0)
    timeout_s: float = setting(60.0, "How long a simulator may stay silent.", gt=0)
