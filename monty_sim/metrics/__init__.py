"""Scoring finished episodes against the ground truth."""
