"""Graphs and skins of objects: building, storing and loading them."""
