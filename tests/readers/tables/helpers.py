"""Reads a table without storing it."""

from polyland.options import ProblemOptions
from polyland.readers.loader import load_source

CLEAN_CSV = "policy,fitness\n00,1.5\n01,-2\n10,0.25\n12,3000\n"
TWO_FACTORS = {"policy_column": ["a", "b"]}


def load_problem(source, **options):
    return load_source(source, ProblemOptions(**options)).problem


def get_fitness_by_policy(table):
    indices = range(table.fitness.size) if table.present_indices is None else table.present_indices.tolist()
    policies = [table.space.format_index(index) for index in indices]
    return dict(zip(policies, table.fitness.tolist(), strict=True))
