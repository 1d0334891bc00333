"""A landscape's optimum, and the distance to it."""
