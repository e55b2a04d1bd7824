"""Turning percepts into graphs."""
