"""The metrics of a ``ReferenceLandscape``, each from its definition."""

from collections import Counter
from fractions import Fraction
from itertools import combinations

import networkx as nx
import numpy as np
from scipy.stats import rankdata

from tests.reference.funnels import compute_global_sink_strength, find_funnels

EPISTASIS_BY_SIGN_CHANGE_COUNT = ("magnitude_epistasis", "sign_epistasis", "reciprocal_sign_epistasis")


def find_double_mutant(base, first_mutant, second_mutant):
    """Return the policy that has both mutations, or None if they change the same entry."""
    letters = []
    for base_letter, first_letter, second_letter in zip(base, first_mutant, second_mutant, strict=True):
        if base_letter not in (first_letter, second_letter):
            return None
        letters.append(second_letter if first_letter == base_letter else first_letter)
    return "".join(letters)


def list_cycle_effects(landscape):
    """Return, for each double-mutant cycle, the effects of each of its two moves in both backgrounds."""
    fitness = {policy: Fraction(value) for policy, value in zip(landscape.policies, landscape.fitness, strict=True)}
    cycles = []
    for row, base in enumerate(landscape.policies):
        mutants = [landscape.policies[neighbour] for neighbour in landscape.neighbours[row] if neighbour > row]
        for first, second in combinations(mutants, 2):
            double = find_double_mutant(base, first, second)
            if double in fitness:
                first_effects = (fitness[first] - fitness[base], fitness[double] - fitness[second])
                second_effects = (fitness[second] - fitness[base], fitness[double] - fitness[first])
                cycles.append((first_effects, second_effects))
    return cycles


def compute_epistasis(landscape):
    cycles = list_cycle_effects(landscape)
    cycle_counts = Counter()
    product_sum = 0
    square_sum = 0
    for cycle in cycles:
        sign_change_count = 0
        for effect, background_effect in cycle:
            sign_change_count += effect * background_effect < 0
            product_sum += effect * background_effect
            square_sum += (effect**2 + background_effect**2) / 2
        is_additive = effect == background_effect
        if not is_additive:
            cycle_counts[sign_change_count] += 1
    metrics = {"gamma": float(product_sum / square_sum) if square_sum else None}
    for sign_change_count, name in enumerate(EPISTASIS_BY_SIGN_CHANGE_COUNT):
        metrics[name] = cycle_counts[sign_change_count] / len(cycles) if cycles else None
    return metrics


def compute_roughness_slope(landscape):
    present_letters = set()
    for policy in landscape.policies:
        present_letters.update(enumerate(policy))
    features = sorted(present_letters)
    design = np.zeros((len(landscape.policies), len(features)))
    for row, policy in enumerate(landscape.policies):
        design[row] = [policy[entry] == letter for entry, letter in features]
    fitness = np.array(landscape.fitness, float)
    effects, _, rank, _ = np.linalg.lstsq(design, fitness)

    slopes = []
    for first, second in combinations(range(len(features)), 2):
        first_entry, first_letter = features[first]
        second_entry, second_letter = features[second]
        if first_entry == second_entry and landscape.count_moves(first_entry, first_letter, second_letter) == 1:
            slopes.append(abs(effects[first] - effects[second]))
    is_underdetermined = rank <= len(features) - len(landscape.alphabets)
    if is_underdetermined or not slopes or np.mean(slopes) < 1e-11:
        return None
    residuals = fitness - design @ effects
    return float(np.sqrt(np.mean(residuals**2)) / np.mean(slopes))


def compute_correlation(first_values, second_values):
    if len(set(first_values)) < 2:
        return None
    return float(np.corrcoef(np.array([first_values, second_values], float))[0, 1])


def compute_optimum_distances(landscape):
    scored_policies = zip(landscape.policies, landscape.scores, strict=True)
    optima = {policy for policy, score in scored_policies if score == landscape.best_score}
    distances = []
    for policy in landscape.policies:
        if policy in optima or not optima.isdisjoint(landscape.iterate_neighbours(policy)):
            distances.append(0 if policy in optima else 1)
        else:
            distances.append(min(landscape.compute_distance(policy, optimum) for optimum in optima))
    return distances


def compute_lon_metrics(landscape, escape_distance):
    level, weight_by_edge = landscape.build_escape_graph(escape_distance)
    sinks = {sink for _, sink, _ in find_funnels(level, weight_by_edge)}
    lon_edges = landscape.list_lon_edges()
    lon = nx.DiGraph((edge["source"], edge["target"]) for edge in lon_edges if edge["source"] != edge["target"])
    lon.add_nodes_from(landscape.lonns)
    self_loop_weights = [edge["weight"] for edge in lon_edges if edge["source"] == edge["target"]]
    return {
        "funnels": len(sinks),
        "global_funnels": sum(level[sink] == 1 for sink in sinks),
        "global_sink_strength": compute_global_sink_strength(level, weight_by_edge),
        "lon_density": nx.density(lon) if len(lon) > 1 else None,
        "lon_clustering": nx.average_clustering(lon.to_undirected()),
        "lon_self_loop_weight": sum(self_loop_weights) / len(lon),
    }


def compute_metrics(landscape, escape_distance=2):
    """Return each metric's value by name. One that is not defined is None."""
    source_scores = [landscape.scores[source] for source, _ in landscape.neighbour_pairs]
    target_scores = [landscape.scores[target] for _, target in landscape.neighbour_pairs]
    neutrality = None
    if landscape.neighbour_pairs:
        neutrality = float(np.mean(np.equal(source_scores, target_scores)))
    networks = landscape.list_networks()
    distances = compute_optimum_distances(landscape)
    levels = [landscape.level_by_score[score] for score in landscape.scores]
    return {
        **compute_epistasis(landscape),
        **compute_lon_metrics(landscape, escape_distance),
        "roughness_slope": compute_roughness_slope(landscape),
        "networks": len(networks),
        "lonns": len(landscape.lonns),
        "global_optima": sum(network["is_global"] for network in networks),
        "neutrality": neutrality,
        "non_neutral_share": None if neutrality is None else 1 - neutrality,
        "autocorrelation": compute_correlation(source_scores, target_scores),
        "best_fitness": networks[0]["fitness"],
        "fdc": compute_correlation(landscape.scores, distances),
        "fdc_spearman": compute_correlation(-rankdata(levels), rankdata(distances)),
    }
