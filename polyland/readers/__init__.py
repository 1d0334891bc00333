"""Converts files and foreign objects to problems."""
