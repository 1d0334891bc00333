"""The route that evaluates each behaviour once."""
