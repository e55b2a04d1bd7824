"""Objects made by code: primitives, built-in objects, and one shape in the colours of another."""
