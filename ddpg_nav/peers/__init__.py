"""The classical controllers that policies are compared with: `dwa`, `mppi` and `predictive`."""
