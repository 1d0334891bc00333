"""A landscape's networks, basins and barriers, from its explicit neighbourhood graph.

Each ``list_*`` method gives the rows of the view of that name, as dicts by column name.
"""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, shortest_path

from tests.reference.funnels import find_funnels


class ReferenceLandscape:
    """``results`` maps each policy that is present, in index order, to its fitness and whether it completed.

    A *row* is a policy's position in ``results``. A score is the fitness, negated if that is minimised.
    """

    def __init__(self, results, alphabets, neighbourhood, minimise=False):
        self.alphabets = alphabets
        self.move_rules = neighbourhood.split()
        self.policies = list(results)
        self.fitness = [fitness for fitness, _ in results.values()]
        self.completed = [completed for _, completed in results.values()]
        self.scores = [-fitness if minimise else fitness for fitness in self.fitness]
        self.best_score = max(self.scores)
        distinct_scores = sorted(set(self.scores), reverse=True)
        self.level_by_score = {score: level for level, score in enumerate(distinct_scores, 1)}

        self.adjacent_letters = {}
        for entry, alphabet in enumerate(alphabets):
            for source in alphabet:
                targets = [target for target in alphabet if self.count_moves(entry, source, target) == 1]
                self.adjacent_letters[entry, source] = targets

        row_by_policy = {policy: row for row, policy in enumerate(self.policies)}
        self.neighbours = []
        self.neighbour_pairs = []
        for row, policy in enumerate(self.policies):
            rows = [row_by_policy[other] for other in self.iterate_neighbours(policy) if other in row_by_policy]
            self.neighbours.append(rows)
            self.neighbour_pairs += [(row, neighbour) for neighbour in rows]

        self.members_by_network = dict(enumerate(self._find_neutral_components(), 1))
        self.network_by_row = [0] * len(self.policies)
        for network, members in self.members_by_network.items():
            for row in members:
                self.network_by_row[row] = network
        improvable_networks = {edge["source"] for edge in self.list_network_edges()}
        self.lonns = [network for network in self.members_by_network if network not in improvable_networks]

    def _find_neutral_components(self):
        """Return each network's rows: the best network first, and tied ones by their smallest row."""
        pairs = [pair for pair in self.neighbour_pairs if self.scores[pair[0]] == self.scores[pair[1]]]
        coordinates = np.array(pairs, int).reshape(-1, 2).T
        row_count = len(self.policies)
        graph = coo_array((np.ones(len(pairs)), coordinates), shape=(row_count, row_count))
        _, labels = connected_components(graph)
        members_by_label = defaultdict(list)
        for row, label in enumerate(labels):
            members_by_label[label].append(row)
        return sorted(members_by_label.values(), key=lambda members: (-self.scores[members[0]], members[0]))

    def count_moves(self, entry, source_letter, target_letter):
        alphabet = self.alphabets[entry]
        gap = abs(alphabet.index(source_letter) - alphabet.index(target_letter))
        rule = self.move_rules[entry % len(self.move_rules)]
        return {"any": min(gap, 1), "turn": min(gap, len(alphabet) - gap), "step": gap}[rule]

    def compute_distance(self, source_policy, target_policy):
        entries = range(len(source_policy))
        return sum(self.count_moves(entry, source_policy[entry], target_policy[entry]) for entry in entries)

    def iterate_neighbours(self, policy):
        for entry, source in enumerate(policy):
            for letter in self.adjacent_letters[entry, source]:
                yield policy[:entry] + letter + policy[entry + 1 :]

    def list_neighbours(self):
        """Return the rows of the view, with each policy as text instead of as an index."""
        rows = []
        for source, target in self.neighbour_pairs:
            policy = self.policies[source]
            neighbour = self.policies[target]
            (entry,) = [entry for entry, letter in enumerate(policy) if letter != neighbour[entry]]
            rows.append({"policy": policy, "neighbour": neighbour, "entry": entry, "letter": neighbour[entry]})
        return sorted(rows, key=lambda row: (row["policy"], row["neighbour"]))

    def list_entries(self):
        """Return the rows of the view, without the names."""
        optimal_count = self.scores.count(self.best_score)
        entries = []
        for entry, alphabet in enumerate(self.alphabets):
            for letter in alphabet:
                rows = [row for row, policy in enumerate(self.policies) if policy[entry] == letter]
                mean_fitness = None
                best_fitness = None
                if rows:
                    mean_fitness = float(sum(self.fitness[row] for row in rows) / len(rows))
                    best_fitness = float(self.fitness[max(rows, key=lambda row: self.scores[row])])
                optimal_share = sum(self.scores[row] == self.best_score for row in rows) / optimal_count
                entries.append(
                    {
                        "entry": entry,
                        "letter": letter,
                        "mean_fitness": mean_fitness,
                        "best_fitness": best_fitness,
                        "optimal_share": optimal_share,
                    }
                )
        return entries

    def find_reachable_rows(self, network, is_allowed):
        """Return the rows that a network reaches by moves for which ``is_allowed(source, target)`` holds."""
        frontier = list(self.members_by_network[network])
        reached = set(frontier)
        while frontier:
            source = frontier.pop()
            for target in self.neighbours[source]:
                if target not in reached and is_allowed(source, target):
                    reached.add(target)
                    frontier.append(target)
        return reached

    def _describe_size(self, size):
        return {"size": size, "size_exact": str(size), "share": size / len(self.policies)}

    def list_networks(self):
        rows = []
        for network, members in self.members_by_network.items():
            first = members[0]
            completing_share = None
            if self.completed[first] is not None:
                completing_share = sum(self.completed[member] for member in members) / len(members)
            rows.append(
                {
                    "network": network,
                    "fitness": float(self.fitness[first]),
                    **self._describe_size(len(members)),
                    "completing_share": completing_share,
                    "is_lonn": network in self.lonns,
                    "is_global": self.scores[first] == self.best_score,
                    "representative": self.policies[first],
                    "level": self.level_by_score[self.scores[first]],
                }
            )
        return rows

    def list_distribution(self):
        sizes = Counter()
        for score, fitness, completed in zip(self.scores, self.fitness, self.completed, strict=True):
            sizes[self.level_by_score[score], completed is False, float(fitness)] += 1
        rows = []
        for (level, has_failed, fitness), size in sorted(sizes.items()):
            outcome = "optimal" if level == 1 else "sub-optimal"
            if has_failed:
                outcome = "non-completing"
            rows.append({"fitness": fitness, "outcome": outcome, **self._describe_size(size), "level": level})
        return rows

    def list_network_edges(self):
        edges = set()
        for source, target in self.neighbour_pairs:
            if self.scores[source] < self.scores[target]:
                edges.add((self.network_by_row[source], self.network_by_row[target]))
        return [{"source": source, "target": target} for source, target in sorted(edges)]

    def compute_absorption_probabilities(self):
        """Return (rows, LONNs): where best-improvement hill climbing ends, from one dense solve."""
        return self._absorption_probabilities

    @cached_property
    def _absorption_probabilities(self):
        row_count = len(self.policies)
        transitions = np.zeros((row_count, row_count))
        for row, neighbours in enumerate(self.neighbours):
            if self.network_by_row[row] not in self.lonns:
                best_score = max(self.scores[neighbour] for neighbour in neighbours)
                best_neighbours = [neighbour for neighbour in neighbours if self.scores[neighbour] == best_score]
                transitions[row, best_neighbours] = 1 / len(best_neighbours)
        membership = np.equal.outer(self.network_by_row, self.lonns).astype(float)
        has_path = np.isfinite(shortest_path(transitions, unweighted=True))
        is_reachable = has_path @ membership > 0
        return np.linalg.solve(np.eye(row_count) - transitions, membership) * is_reachable

    def list_basins(self):
        expected_sizes = self.compute_absorption_probabilities().sum(axis=0).tolist()
        rows = []
        for lonn, expected_size in zip(self.lonns, expected_sizes, strict=True):
            basin = self.find_reachable_rows(lonn, lambda source, target: self.scores[target] <= self.scores[source])
            reach = len(basin)
            rows.append({"network": lonn, "reach": reach, "reach_exact": str(reach), "expected_size": expected_size})
        return rows

    def list_lon_edges(self):
        probabilities = self.compute_absorption_probabilities()
        after_one_move = np.empty_like(probabilities)
        for row, neighbours in enumerate(self.neighbours):
            after_one_move[row] = probabilities[neighbours or [row]].mean(axis=0)
        weights = probabilities.T @ after_one_move / probabilities.sum(axis=0)[:, None]
        return [
            {"source": self.lonns[source], "target": self.lonns[target], "weight": float(weights[source, target])}
            for source, target in np.argwhere(weights > 0)
        ]

    def list_attraction(self):
        """Return the rows of the view, with each policy as text instead of as an index."""
        probabilities = self.compute_absorption_probabilities()
        return [
            {"policy": self.policies[row], "network": self.lonns[lonn], "probability": float(probabilities[row, lonn])}
            for row, lonn in np.argwhere(probabilities)
        ]

    def list_rows_within(self, centre, distance):
        """Return the rows that are 1 to ``distance`` moves from ``centre``, or else ``centre`` itself."""
        reached = {centre}
        for _ in range(distance):
            reached |= {neighbour for row in reached for neighbour in self.neighbours[row]}
        return sorted(reached - {centre}) or [centre]

    def list_escape_edges(self, distance=2):
        probabilities = self.compute_absorption_probabilities()
        edges = []
        for source in self.lonns:
            balls = [self.list_rows_within(member, distance) for member in self.members_by_network[source]]
            weights = np.mean([probabilities[ball].mean(axis=0) for ball in balls], axis=0)
            for target in np.flatnonzero(weights):
                edges.append({"source": source, "target": self.lonns[target], "weight": float(weights[target])})
        return edges

    def build_escape_graph(self, distance=2):
        """Return the arguments of the functions in ``tests.reference.funnels``."""
        level = {lonn: self.level_by_score[self.scores[self.members_by_network[lonn][0]]] for lonn in self.lonns}
        return level, {(edge["source"], edge["target"]): edge["weight"] for edge in self.list_escape_edges(distance)}

    def list_funnels(self, distance=2):
        rows = find_funnels(*self.build_escape_graph(distance))
        return [{"network": network, "sink": sink, "node": node} for network, sink, node in rows]

    def _find_barrier(self, lonn):
        lonn_score = self.scores[self.members_by_network[lonn][0]]
        worse_scores = [score for score in self.level_by_score if score < lonn_score]
        for threshold in worse_scores:
            reached = self.find_reachable_rows(lonn, lambda _, target, low=threshold: self.scores[target] >= low)
            if max(self.scores[row] for row in reached) > lonn_score:
                saddle = float(self.fitness[self.scores.index(threshold)])
                return {"network": lonn, "saddle": saddle, "joins": min(self.network_by_row[row] for row in reached)}
        return {"network": lonn, "saddle": None, "joins": None}

    def _find_equal_barrier(self, lonn):
        score_by_lonn = {other: self.scores[self.members_by_network[other][0]] for other in self.lonns}
        equal_lonns = {other for other, score in score_by_lonn.items() if score == score_by_lonn[lonn]} - {lonn}
        worse_scores = [score for score in self.level_by_score if score < score_by_lonn[lonn] and equal_lonns]
        for threshold in worse_scores:
            reached = self.find_reachable_rows(lonn, lambda _, target, low=threshold: self.scores[target] >= low)
            reached_lonns = equal_lonns & {self.network_by_row[row] for row in reached}
            if reached_lonns:
                saddle = float(self.fitness[self.scores.index(threshold)])
                return {"equal_saddle": saddle, "equal_joins": min(reached_lonns)}
        return {"equal_saddle": None, "equal_joins": None}

    def list_barriers(self):
        """Return the rows without the notes."""
        return [self._find_barrier(lonn) | self._find_equal_barrier(lonn) for lonn in self.lonns]
