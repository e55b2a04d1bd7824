"""Users' features, transforms and scores: marking them, naming and storing them, and compiling them."""
