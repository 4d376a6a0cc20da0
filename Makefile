# Each target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
ifneq ($(filter test-ros,$(MAKECMDGOALS)),)
ifndef ROS_DISTRO
$(error Source a ROS 2 first, as with: source /opt/ros/jazzy/setup.bash)
endif
# The usual environment may hold the ROS wheels, which must not mix with a real ROS.
VENV ?= .venv-$(ROS_DISTRO)
VENV_FLAGS ?= --system-site-packages
endif
VENV ?= .venv
# Set it to --system-site-packages where PYTHON holds Gazebo's bindings.
VENV_FLAGS ?=
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST = $(BIN)/python -m pytest --dist worksteal

.PHONY: train test test-slow test-ros test-wheel lint bench setup

train: setup
	$(BIN)/ddpg-nav train $(ARGS)

test: $(VENV)/.test-tools
	$(PYTEST) -m "not slow" --numprocesses logical $(ARGS)

# Many of these mostly wait, in real time, so three at once suit even two cores.
test-slow: $(VENV)/.test-tools
	$(PYTEST) -m slow --numprocesses 3 $(ARGS)

# The tests that need more of ROS than the wheels have. It ends by naming what was missing.
# Classic scans in a thread of its own, so its test of timing runs with nothing beside it.
ON_TIME = test_each_command_lasts_exactly_one_period
test-ros: $(VENV)/.test-tools
	$(BIN)/python -m pytest -m classic -k $(ON_TIME)
	$(PYTEST) -m "needs or bridge or classic" -k "not ($(ON_TIME) and classic)" --numprocesses 2 $(ARGS)

test-wheel: $(VENV)/.test-tools
	$(BIN)/python -m pytest test/check_wheel.py $(ARGS)

lint: $(VENV)/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(PIP) --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/bench.py $(ARGS)

setup: $(VENV)/.installed

$(VENV)/.installed: setup.py requirements.txt requirements-robot.txt constraints.txt
	@echo "Installing into $(VENV). The first time, this takes a few minutes."
	$(PYTHON) -m venv $(VENV_FLAGS) $(VENV)
	$(PIP) --editable .
	@# A first short run compiles the simulator and the learner, so that no timed one has to.
	scratch=$$(mktemp -d) && $(BIN)/ddpg-nav train --steps 3000 --set train.validation_episodes=1 --out "$$scratch" > /dev/null 2>&1; rm -r "$$scratch"
	touch $@

$(VENV)/.test-tools: $(VENV)/.installed test/requirements.txt test/requirements-ros.txt
	$(PIP) --requirement test/requirements.txt
	[ -n "$$ROS_DISTRO" ] || $(BIN)/python -c "import rclpy" 2> /dev/null \
		|| $(PIP) --requirement test/requirements-ros.txt \
		|| echo "There are no ROS wheels for this Python, so the ROS tests will be skipped."
	touch $@
