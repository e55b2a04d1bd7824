"""From a patch's depth and colour to a percept."""
