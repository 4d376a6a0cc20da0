"""Private. The ddpg-nav command, one file a subcommand."""
