"""Motor policies: from percepts and proprioception to the next actions."""
