"""`ddpg-nav export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from ddpg_nav.common import UserError, atomic_write


def export(
    policy: Annotated[
        str, Option(metavar="P", help="A file, a run folder or a robot's name.")
    ] = "burger",
    out: Annotated[Path, Option(metavar="F", help="The ONNX file to write.")] = Path("policy.onnx"),
) -> None:
    """Write a policy as ONNX: observations in, velocities out."""
    if not find_spec("onnx"):
        raise UserError("Exporting needs ONNX: pip install onnx")
    if out.suffix != ".onnx":
        raise UserError(f"{out} must end in .onnx.")
    from ddpg_nav.policy.loading import read_policy
    from ddpg_nav.policy.onnx_export import to_onnx

    stored = read_policy(policy)
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(out) as file:
        file.write(to_onnx(stored.layout, stored.actor).SerializeToString())
    print(f"Wrote {out} from {stored.path}")
