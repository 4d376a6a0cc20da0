"""What is known of an episode at its start and at its end, and its row in `episodes.csv`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ddpg_nav.env.termination import Outcome
from ddpg_nav.util.errors import UserError

_NUMBER_COLUMNS = (
    "time_s",
    "path_m",
    "shortest_m",
    "clearance_m",
    "goal_distance_m",
    "turn_accel_radps2",
)
_OPTIONAL_COLUMNS = ("linear_accel_mps2", "personal_space_s")  # Blank, or absent from older files.
# These are optional too, and come last so that the older columns keep their places.
_SAFETY_COLUMNS = ("contact_mps", "moving_gap_m", "rest_error_m", "rest_error_rad", "cut_share")
# How a contact with a person came about.
DROVE_INTO = "drove_into"
WALKED_INTO = "walked_into"


@dataclass(frozen=True)
class EpisodeInfo:
    """What is known of an episode as it begins."""

    number: int
    world: str
    shortest_m: float  # The shortest free path, or the straight line where there is no map.
    timed_path_m: float  # The length that `termination.time_limit_s` is given.
    optimal_s: float = 0.0  # BARN's reference time; 0 elsewhere.
    time_limit_s: float = 0.0  # The world's own, which no setting changes; 0 for none.
    has_people: bool = False
    is_onward: bool = False  # Whether the robot starts where it stood, and knows what is around it.


@dataclass(frozen=True)
class EpisodeResult:
    """The measures of one finished episode."""

    number: int
    world: str
    outcome: Outcome
    time_s: float
    path_m: float
    shortest_m: float
    clearance_m: float  # The least gap between the body and an obstacle.
    goal_distance_m: float  # At the end.
    terms: dict[str, float] = field(default_factory=dict)  # The return, by reward term.
    turn_accel_radps2: float = 0.0  # The mean size of the change in the commanded turn rate.
    moving_s: float = 0.0  # The time since the robot first left its start, which BARN scores.
    optimal_s: float = 0.0
    linear_accel_mps2: float | None = None  # The mean size of the change in the commanded speed.
    personal_space_s: float | None = None  # The time within 0.5 m of a person, if there were any.
    person_contact: str = ""  # DROVE_INTO or WALKED_INTO, if the robot touched a person.
    contact_mps: float | None = None  # The robot's speed in the step of a collision.
    moving_gap_m: float | None = None  # The least gap to a person while it moved, if any.
    # These two are from the goal, if the robot came to rest at what it took for that.
    rest_error_m: float | None = None
    rest_error_rad: float | None = None
    cut_share: float | None = None  # The share of its commands that the stop check cut.

    @property
    def is_own_contact(self) -> bool:
        """Whether it ended in a collision, and not because someone walked into the robot."""
        return self.outcome == Outcome.COLLISION and self.person_contact != WALKED_INTO

    @property
    def spl(self) -> float:
        """Success weighted by path length. What was left to the goal counts as driven."""
        if self.outcome != Outcome.ARRIVAL:
            return 0.0
        return self.shortest_m / max(self.path_m + self.goal_distance_m, self.shortest_m, 1e-9)

    def as_row(self) -> dict[str, object]:
        """Return the episode's row of `episodes.csv`."""
        return {
            "episode": self.number,
            "world": self.world,
            "outcome": self.outcome.name.lower(),
            **{name: getattr(self, name) for name in _NUMBER_COLUMNS},
            "return": sum(self.terms.values()),
            **{f"reward_{name}": value for name, value in self.terms.items()},
            **{name: getattr(self, name) for name in _OPTIONAL_COLUMNS},
            "person_contact": self.person_contact,
            **{name: getattr(self, name) for name in _SAFETY_COLUMNS},
        }

    @classmethod
    def from_row(cls, row: Mapping[str, str]) -> "EpisodeResult":
        """Read a row of `episodes.csv` back, without its reward."""
        try:
            numbers: dict = {name: float(row[name]) for name in _NUMBER_COLUMNS}
            optional = _OPTIONAL_COLUMNS + _SAFETY_COLUMNS
            numbers |= {name: float(row[name]) for name in optional if row.get(name)}
            contact = row.get("person_contact", "")
            outcome = Outcome[row["outcome"].upper()]
            return cls(
                int(row["episode"]), row["world"], outcome, person_contact=contact, **numbers
            )
        except (KeyError, ValueError) as error:
            raise UserError(
                f"An episodes.csv has been changed, and now fails on {error}."
            ) from error
