"""Enumerates the random draws of a call of the user's code, by replaying the call once for each outcome."""
