"""Real cameras: frames, their files, and recognising the objects in them."""
