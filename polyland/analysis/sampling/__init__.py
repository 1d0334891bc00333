"""Estimates the properties of a landscape by uniform or importance sampling."""
