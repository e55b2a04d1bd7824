"""The evidence learner: hypotheses, their scores, votes, verdicts and goals."""
