"""Stochastic policies: their input forms, gradient ascent, and their stored optima."""
