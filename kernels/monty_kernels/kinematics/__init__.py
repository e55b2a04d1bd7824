"""Bodies and the fourteen actions that move them."""
