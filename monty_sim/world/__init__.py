"""The world: scenes, cameras, actions, and environments alone or in batches."""
