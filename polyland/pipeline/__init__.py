"""Plans, computes and publishes stored results."""
