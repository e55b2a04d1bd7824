"""Learning modules: their rules, their state, and the evidence learner on its own."""
