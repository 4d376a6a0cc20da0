"""`python -m ddpg_nav` is `ddpg-nav`."""

from ddpg_nav.cli.main import main

main()
