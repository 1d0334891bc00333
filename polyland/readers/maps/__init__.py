"""The reader and the generator of grid maps."""
