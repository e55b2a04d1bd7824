"""The sensorimotor loop, which strings the stages together."""
