"""A warehouse of seeded random landscapes of every stored form, beside their naive references."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given

from polyland import Warehouse
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import PolicyResult
from tests.strategies import environment_cases, table_cases


class RandomLandscapes(NamedTuple):
    warehouse: Warehouse
    reference_by_name: dict
    floor_by_name: dict


def draw_examples(strategy):
    """Return the examples that a property test would get."""
    examples = []

    @given(strategy)
    def collect_example(example):
        examples.append(example)

    collect_example()
    return examples


def create_ranked_table(seed):
    """Return the columns and the reference of a table whose space is too large to index."""
    generator = np.random.default_rng(seed)
    alphabets = ["é_%"] * 45
    policies = ["é" * 45]
    while len(policies) < 40:
        letters = list(policies[generator.integers(len(policies))])
        letters[generator.choice([0, 1, 20, 44])] = generator.choice(list(alphabets[0]))
        policies = list(dict.fromkeys([*policies, "".join(letters)]))
    policies.sort(key=lambda policy: [alphabets[0].index(letter) for letter in policy])
    fitness = generator.integers(4, size=len(policies)).astype(float).tolist()
    results = {policy: PolicyResult(value) for policy, value in zip(policies, fitness, strict=True)}
    return {"policy": policies, "fitness": fitness}, ReferenceLandscape(results, alphabets, "any")


def choose_floor(reference):
    """Return the second best fitness, or None unless a worse one exists and the doubles tell them apart."""
    scores = sorted(set(reference.scores), reverse=True)
    if len(scores) < 3 or float(scores[1] - scores[2]) < 1e-6:
        return None
    return float(reference.fitness[reference.scores.index(scores[1])])


@pytest.fixture(scope="session")
def random_landscapes(tmp_path_factory):
    """Return tables, and environments with records or with behaviours. Every third is a summit, where it can be."""
    sources = []
    for case in draw_examples(table_cases()):
        sources.append((case.columns, case.options, case.reference))
    for is_stochastic in (False, True):
        for number, case in enumerate(draw_examples(environment_cases(is_stochastic))):
            sources.append((case.environment, {"records": number % 2 == 0}, case.reference))
    for seed in range(3):
        columns, reference = create_ranked_table(seed)
        sources.append((columns, {"alphabet": reference.alphabets[0], "minimise": False}, reference))

    landscapes = RandomLandscapes(Warehouse(tmp_path_factory.mktemp("random")), {}, {})
    for number, (source, options, reference) in enumerate(sources):
        name = f"random-{number}"
        floor = choose_floor(reference) if number % 3 == 0 else None
        landscapes.warehouse.ingest(source, name, floor=floor, **options)
        landscapes.reference_by_name[name] = reference
        landscapes.floor_by_name[name] = floor
    return landscapes
