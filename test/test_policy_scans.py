"""`policy.command` never drives on a scan that is impossible or dead."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import corner_robot
from test_bags_recorded import write_reckless_policy
from test_scan_rules import DEAD, IMPOSSIBLE, ORIGIN, SOUND, scans_of

from ddpg_nav import load_policy
from ddpg_nav.util.errors import UserError


def command(policy, scan):
    return policy.command(scan, ORIGIN, (0.2, 0), (3, 0))


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_scan_is_an_error(name):
    changes, cause = IMPOSSIBLE[name]
    with pytest.raises(UserError, match=cause):
        command(load_policy("burger"), replace(SOUND, **changes))


@pytest.mark.parametrize("ranges", DEAD)
def test_a_dead_lidar_stops_it_at_once_and_a_sound_scan_lets_it_go_on(ranges):
    policy = load_policy("burger")
    assert command(policy, SOUND)[0] > 0
    assert command(policy, replace(SOUND, ranges=ranges)) == (0, 0)
    assert command(policy, SOUND)[0] > 0


def test_it_drives_in_an_open_field():
    assert command(load_policy("burger"), replace(SOUND, ranges=np.full(360, np.inf)))[0] > 0.1


def test_two_lidars_in_the_wrong_order_are_an_error():
    write_reckless_policy("policy.npz", corner_robot())
    scans = scans_of(corner_robot(), ORIGIN)
    assert command(load_policy("policy.npz"), scans)[0] > 0
    with pytest.raises(UserError, match="wrong order"):
        command(load_policy("policy.npz"), scans[::-1])
