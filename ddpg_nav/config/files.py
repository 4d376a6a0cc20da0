"""Reads and writes YAML files as flat dotted keys, and checks those against a typed model."""

import difflib
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, field_validator
from ruamel.yaml import YAML

from ddpg_nav.config.node_sections import Flat, merge_sections, our_sections
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.files import atomic_write, check_format_version

FORMAT_VERSION = 1
MAX_FILE_BYTES = 100_000  # Far above any real file, and parsed in a second or two.
_FLAGS = {"true": True, "false": False}
_EMPTY_SECTIONS = (None, "~", "null", "Null", "NULL")

_Item = TypeVar("_Item")
_Model = TypeVar("_Model", bound="Section")
OneOrMany = Annotated[
    list[_Item],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class Section(BaseModel):
    """A group of settings. Unknown keys and non-finite numbers are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_by_type(cls, value: Any, info: Any) -> Any:
        annotation = cls.model_fields[info.field_name].annotation
        if not is_text(annotation):
            value = read_numbers(value)
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("this is not a true-or-false setting")
        return value


def is_text(annotation: Any) -> bool:
    """Return whether a field of this type holds text, or a list of texts."""
    if annotation is str or get_origin(annotation) is Literal:
        return True
    return any(map(is_text, get_args(annotation)))


def read_numbers(value: Any) -> Any:
    """Turn text that spells a number, `true` or `false` into that, in lists too."""
    if isinstance(value, list):
        return [read_numbers(item) for item in value]
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return int(value)
    with suppress(ValueError):
        return int(value, base=0)  # Such as 0x10.
    with suppress(ValueError):
        return float(value)
    return _FLAGS.get(value.lower(), value)


def dotted(tree: Mapping[Any, Any], prefix: str = "") -> Flat:
    """Return nested mappings as dotted keys."""
    flat: Flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= dotted(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def flatten(tree: Mapping[Any, Any]) -> Flat:
    """Return nested settings as dotted keys, without a ROS parameter file's headings."""
    return merge_sections(our_sections(dotted(tree)))


def nest(flat: Flat) -> dict[str, Any]:
    """Group dotted keys by their section."""
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        parent = tree
        for section in sections:
            parent = parent.setdefault(section, {})
        parent[name] = value
    return tree


def read_tree(path: Path, *, last_key_wins: bool = False) -> dict[str, Any]:
    """Read a YAML file of `key: value` lines, with every value as the text that was typed."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"it is larger than {MAX_FILE_BYTES} bytes.")
        tree = parse_yaml(path.read_bytes(), last_key_wins=last_key_wins)
        if not isinstance(tree, dict | None):
            raise UserError("expected lines of 'key: value'.")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UserError as error:
        raise UserError(f"Cannot read {path} as YAML: {error}") from error
    return tree or {}


def read_parameters(path: Path, namespace: str | None = None) -> Flat:
    """Read a plain file or a ROS parameter file as dotted keys, for `validate` to convert.

    A `namespace` picks among the sections of a file that serves several robots.
    """
    keys = dotted(read_tree(path))
    sections = our_sections(keys, namespace)
    if keys and not sections:
        raise UserError(f"{path} sets nothing for ddpg_nav. Name the node `/**` or `ddpg_nav`.")
    try:
        return merge_sections(sections)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def read_yaml(path: Path, *, newest: int = FORMAT_VERSION) -> Flat:
    """Read a file as dotted keys, and refuse it if its `format_version` is above `newest`."""
    flat = read_parameters(path)
    check_format_version(read_numbers(flat.pop("format_version", 1)), newest, path)
    return flat


def write_yaml(path: Path, tree: Mapping[str, Any]) -> None:
    """Write nested mappings in their own order, in a form that ROS reads too."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True  # ROS's parser refuses aliases.
    with atomic_write(path) as file:
        yaml.dump(dict(tree), file)


def keys_of(model: type[Section]) -> dict[str, Any]:
    """Return every dotted key of a model, with its pydantic field."""
    keys: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        kind: Any = field.annotation
        if field.default is None:  # It may be an optional section.
            kind = next(iter(get_args(kind)), kind)
        if hasattr(kind, "model_fields"):
            keys |= {f"{name}.{key}": inner for key, inner in keys_of(kind).items()}
        else:
            keys[name] = field
    return keys


def validate(model: type[_Model], flat: Flat, source: object) -> _Model:
    """Build a model, or raise one message that names the source, the key and the fix."""
    known = keys_of(model)
    sections = model.model_fields.keys() - known.keys()
    flat = {
        key: value
        for key, value in flat.items()
        if not (key in sections and value in _EMPTY_SECTIONS)
    }
    for key in flat:
        if key not in known:
            close = [name for name in known if key in name.split(".")]
            close = close or difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else "See docs/settings.md."
            raise UserError(f"{source}: unknown key '{key}'. {hint}")
    try:
        return model.model_validate(nest(flat))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        if key not in known:  # It is within a list, so its place there helps.
            key = ".".join(map(str, first["loc"]))
        reason = first["msg"].removeprefix("Value error, ")
        if key in flat and flat[key] is None:
            reason = f"{key} has no value. Give it one, or leave it out"
        elif key in flat:
            reason = f"{key} = {reprlib.repr(read_numbers(flat[key]))}: {reason}"
        elif key:
            reason = f"{key}: {reason}"
        raise UserError(f"{source}: {reason}.") from error
