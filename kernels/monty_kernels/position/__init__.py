"""Bringing a sensor onto its target before an episode starts."""
