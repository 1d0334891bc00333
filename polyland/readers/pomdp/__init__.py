"""The reader of POMDP and MDP files."""
