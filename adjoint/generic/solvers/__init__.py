"""What gives a solver's result the derivative of the problem that it solves, while the solver runs as it is."""
