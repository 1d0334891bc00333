"""A problem is a policy space, an evaluator and a tie rule."""
