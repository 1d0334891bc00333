"""The route that evaluates every policy."""
