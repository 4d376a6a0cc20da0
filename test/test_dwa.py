from ddpg_nav.config.settings import load_settings
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.task.scores import Score
from ddpg_nav.training.evaluation import evaluate
from ddpg_nav.training.venue import BUILTIN, Booking, checked_worlds
from ddpg_nav.worlds.world import Split


def test_the_peer_is_as_good_as_when_it_was_tuned():
    """A change to code that it shares with us must not quietly weaken it."""
    driver = open_driver("dwa")
    settings, robot = driver.adopt(load_settings("", {"world": "clutter"}))
    with BUILTIN.open(Booking(settings, robot, checked_worlds(settings, robot))) as stage:
        task = stage(Split.VALIDATION, 32, 0)
        score = Score.of(evaluate(driver.acting_in(task), task, 96))
    assert score.success_rate > 0.8
    assert score.collision_rate == 0
