"""Readers of Gymnasium environments."""
