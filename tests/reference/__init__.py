"""Naive references: slow, obvious implementations that the fast paths must equal. They import nothing of polyland."""
