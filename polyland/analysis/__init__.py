"""Analyses of stored landscapes and of problems. They compute results, and `pipeline` publishes them."""
