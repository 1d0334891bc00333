"""Generates the inputs of the benchmarks. Random ones are seeded, so the order of their draws must not change."""

from pathlib import Path

import numpy as np

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
SHARED_DATA_DIRECTORY = Path(__file__).parents[2] / "shared/data"
"""The public tables. The measurements that need them are skipped if they are absent."""


def generate_nk_table(length, k=4, seed=1):
    """Return an NK landscape with random neighbourhoods, with one axis for each entry."""
    rng = np.random.default_rng(seed)
    policy_indices = np.arange(1 << length, dtype=np.int32)
    fitness = np.zeros(policy_indices.size)
    for entry in range(length):
        other_entries = np.delete(np.arange(length), entry)
        interacting_entries = [entry, *rng.choice(other_entries, k, replace=False)]
        contribution_indices = np.zeros_like(policy_indices)
        for position, interacting_entry in enumerate(interacting_entries):
            bits = (policy_indices >> int(interacting_entry)) & 1
            contribution_indices += bits << position
        contributions = rng.random(2 ** (k + 1))
        fitness += contributions[contribution_indices] / length
    return fitness.reshape((2,) * length)


def generate_neutral_table(length, seed=1):
    """Return a table of 4^length values, of which 99% are 0 and the others are positive."""
    rng = np.random.default_rng(seed)
    policy_count = 4**length
    is_positive = rng.random(policy_count) < 0.01
    fitness = np.where(is_positive, rng.random(policy_count), 0)
    return fitness.reshape((4,) * length)


def generate_peptide_table(length, seed=1):
    """Return a table of 20^length measurements, of four decimals each."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(len(AMINO_ACIDS),) * length).round(4)


TABLE_GENERATORS = {"nk": generate_nk_table, "neutral": generate_neutral_table, "peptides": generate_peptide_table}


def format_open_grid(side, horizon=100):
    """Return a square map with no walls, with the start and the fruit in opposite corners."""
    first_row = "S".ljust(side, ".")
    middle_rows = ["." * side] * (side - 2)
    last_row = "o".rjust(side, ".")
    return "\n".join([f"horizon: {horizon}", first_row, *middle_rows, last_row])


def format_corridor(cell_count):
    """Return a map of one row, with the start and the fruit at its ends."""
    inner_cells = "." * (cell_count - 2)
    return f"horizon: {2 * cell_count}\nS{inner_cells}o\n"


def write_text_file(path, text):
    """Write ``text`` to ``path``, and return ``path``."""
    path.write_text(text)
    return path


def write_mutant_library(path, row_count, length=300, seed=1):
    """Write a CSV file of distinct sequences with one to three mutations each, mostly at every eighth position."""
    rng = np.random.default_rng(seed)
    letters = np.frombuffer(AMINO_ACIDS.encode(), np.uint8)
    wild_type = rng.choice(letters, length)
    position_weights = np.where(np.arange(length) % 8 == 0, 30, 1)
    mutation_probabilities = (1, 0.99, 0.8)
    candidate_count = 2 * row_count  # Enough remain after the duplicates are dropped.
    positions = rng.choice(
        length, (candidate_count, len(mutation_probabilities)), p=position_weights / position_weights.sum()
    )
    sequences = np.tile(wild_type, (candidate_count, 1))
    for mutation, probability in enumerate(mutation_probabilities):
        mutated_rows = np.flatnonzero(rng.random(candidate_count) < probability)
        sequences[mutated_rows, positions[mutated_rows, mutation]] = rng.choice(letters, mutated_rows.size)
    distinct_sequences = np.unique(sequences.view(f"S{length}").ravel())
    selected_sequences = rng.permutation(distinct_sequences)[:row_count]
    fitness = rng.normal(size=row_count)
    with open(path, "wb") as file:
        file.write(b"sequence,fitness\n")
        for sequence, value in zip(selected_sequences.tolist(), fitness.tolist(), strict=True):
            file.write(b"%s,%.3f\n" % (sequence, value))


def write_assay(path, row_count, seed=1):
    """Write a CSV file of five factors, two of them numeric. Most combinations have replicates; some are missing."""
    rng = np.random.default_rng(seed)
    factor_count = 5
    rows_per_combination = 3
    value_count = max(2, round((row_count / rows_per_combination) ** (1 / factor_count)))
    digits = rng.integers(value_count, size=(row_count, factor_count))
    effects = rng.normal(size=(factor_count, value_count))
    additive_fitness = effects[np.arange(factor_count), digits].sum(axis=1)
    fitness = additive_fitness + rng.normal(0, 0.3, row_count)
    with open(path, "w") as file:
        file.write("metal,ligand,base,dose,hours,fitness\n")
        for row_digits, value in zip(digits.tolist(), fitness.tolist(), strict=True):
            metal, ligand, base, dose, hours = row_digits
            file.write(f"m{metal},l{ligand},b{base},{dose / 2},{hours + 1},{value:.2f}\n")


def write_mutant_labels(path, row_count, max_length=300, seed=1):
    """Write a CSV file of distinct single and double mutants of a wild type that has A at every position."""
    rng = np.random.default_rng(seed)
    new_letters = AMINO_ACIDS.removeprefix("A")
    # At this length there are about three times as many double mutants as rows.
    length = min(max_length, int((row_count / 60) ** 0.5) + 3)
    mutation_pairs = np.sort(rng.integers(length * len(new_letters), size=(3 * row_count, 2)))
    labels = []
    for first_mutation, second_mutation in mutation_pairs.tolist():
        first_entry, first_digit = divmod(first_mutation, len(new_letters))
        second_entry, second_digit = divmod(second_mutation, len(new_letters))
        label = f"A{first_entry + 1}{new_letters[first_digit]}"
        if second_entry > first_entry:
            label += f":A{second_entry + 1}{new_letters[second_digit]}"
        labels.append(label)
    distinct_labels = list(dict.fromkeys(labels))
    with open(path, "w") as file:
        file.write("mutant,fitness\n")
        for label in distinct_labels[:row_count]:
            file.write(f"{label},{rng.normal():.3f}\n")
