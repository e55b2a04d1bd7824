"""Surveying a scene: mapping what is there, and choosing what to attend to next."""
