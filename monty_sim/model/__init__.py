"""What is learned, how it is stored, and the learner that matches against it."""
