"""Camera frames: cutting patches from one, and checking poses against it."""
