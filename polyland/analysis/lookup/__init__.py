"""Looks up the fitness, level and network of given policies. ``fitness_lookup.FitnessLookup`` is the interface."""
