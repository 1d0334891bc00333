"""The two routes from a problem to its neutral networks."""
