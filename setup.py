from pathlib import Path

from setuptools import find_packages, setup

SHARED = ("behavior_trees", "config", "launch", "models", "policies", "worlds", "worlds/models")


def files_in(folder: str) -> list[str]:
    return sorted(str(path) for path in Path(folder).glob("*.*") if path.is_file())


setup(
    name="ddpg_nav",
    version="0.1.0",
    description="Mapless navigation for ROS 2 robots, learned with DDPG",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["ddpg_nav*"]),
    package_data={"ddpg_nav.util": ["web/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/ddpg_nav"]),
        ("share/ddpg_nav", ["package.xml"]),
        ("lib/ddpg_nav", ["scripts/node"]),
        *((f"share/ddpg_nav/{folder}", files_in(folder)) for folder in SHARED),
    ],
    install_requires=[
        line
        for name in ("requirements-robot.txt", "requirements.txt")
        for line in Path(name).read_text().splitlines()
        if line and not line.startswith(("#", "-r"))
    ],
    extras_require={
        "live": ["rerun-sdk>=0.47"],
        "onnx": ["onnx>=1.14", "onnxruntime>=1.17"],
        "ray": ["ray"],
        "sb3": ["stable-baselines3>=2.7,<3"],
        "tensorboard": ["tensorboard"],
        "video": ["imageio-ffmpeg"],
    },
    entry_points={"console_scripts": ["ddpg-nav = ddpg_nav.cli.main:main"]},
)
