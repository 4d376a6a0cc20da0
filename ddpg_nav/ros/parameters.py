"""Settings as ROS parameters."""

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from ddpg_nav.common import check_format_version
from ddpg_nav.config.files import FORMAT_VERSION, flatten, keys_of, parse_assignment
from ddpg_nav.config.settings import Settings, load_settings

_OF_ROS_ITSELF = ("use_sim_time", "start_type_description_service", "qos_overrides")


def _unpacked(name: str, value: object) -> object:
    """Launch arguments arrive as text, lists too."""
    is_list = isinstance(value, str) and value.startswith("[") and value.endswith("]")
    return parse_assignment(f"{name}={value}")[1] if is_list else value


def settings_from_parameters(node: Node, overrides: Settings) -> Settings:
    """Read the parameters that the node was started with, then declare every setting."""
    given = {
        name: _unpacked(name, parameter.value)
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_OF_ROS_ITSELF)
    }
    for name in given:
        node.undeclare_parameter(name)
    check_format_version(given.pop("format_version", 1), FORMAT_VERSION, "The parameter file")
    config = str(given.pop("config", ""))
    settings = load_settings(config, given | overrides.given())

    values = flatten(settings.model_dump())
    meanings = {key: field.description for key, field in keys_of(Settings).items()}
    values["config"], meanings["config"] = config, "A preset or a YAML file of settings."
    for name, value in values.items():
        descriptor = ParameterDescriptor(description=meanings[name], read_only=True)
        node.declare_parameter(
            name, [""] if value == [] else value, descriptor, ignore_override=True
        )
    return settings
