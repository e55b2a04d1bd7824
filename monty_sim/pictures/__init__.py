"""Pictures of objects, models and episodes."""
