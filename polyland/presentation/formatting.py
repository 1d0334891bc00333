"""The headline and the notes that describe a landscape, shared by the terminal, notebooks and the report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from polyland.analysis.summary import MIN_EFFECTIVE_SAMPLES, Summary, read_estimated_bins
from polyland.defaults import CONTINUOUS_SEARCH_LEVELS
from polyland.environments.parameters import LAYOUT_SEED_KEY, LAYOUTS_KEY
from polyland.errors import format_option
from polyland.presentation.number_formats import format_number, format_plural
from polyland.presentation.sampled_lon import list_sampled_lon_notes
from polyland.problems.description import SLICE_KEY, ProblemDescription, describe_merged_values
from polyland.spaces.counts import format_serialised_count
from polyland.store.best_policy import find_searched_best_policy
from polyland.store.manifest import Manifest

AMBIGUOUS_LEVELS_NOTE = "Some levels differ only past the digits shown. The column level tells them apart."

_MAX_LABELLED_ENTRIES = 12
_MAX_HEADLINE_PARAMETER_LENGTH = 40
_GYMNASIUM_KINDS = ("gymnasium", "minigrid", "rollouts")
_GRAPH_NAMES = {
    "network_edges": "The graph of networks",
    "lon_edges": "The LON",
    "escape_edges": "The LON of escapes at distance {escape_distance}",
}
_DIRECTION_ORIGINS = {
    "given": "as was asked",
    "export": "as in the landscape that it was exported from",
    "default": "by default",
}
"""By the stored value of ``provenance["direction_from"]``."""


def format_problem_summary(manifest: Manifest) -> str:
    """Return one line with the problem's kind, size, direction and settings."""
    problem = manifest.problem
    phrases = [problem.kind, _format_space_size(problem), f"fitness {problem.direction}d"]
    if not problem.is_continuous:
        phrases.append(f"neighbourhood {_format_neighbourhood(problem.neighbourhood)}")
    if problem.horizon or problem.discount:
        phrases.append(f"horizon {problem.horizon or 'inf'}")
    if problem.discount not in (None, 1):
        phrases.append(f"discount {problem.discount}")
    for name, value in problem.parameters.items():
        if len(value) <= _MAX_HEADLINE_PARAMETER_LENGTH:
            phrases.append(f"{name} {value}")
    return ", ".join(phrases)


def format_tags(tags: Mapping[str, str]) -> str:
    """Return the tags as ``KEY=VALUE`` pairs, in the order of their keys."""
    return ", ".join(f"{key}={value}" for key, value in sorted(tags.items()))


def _format_space_size(problem: ProblemDescription) -> str:
    """Return the size of the policy space, such as "3^8 = 6,561 policies" or "4 real weights"."""
    if problem.is_continuous:
        return format_plural(problem.length, "real weight")
    size_expression = problem.space.size_expression
    size = format_serialised_count(problem.size_exact)
    if not problem.is_complete:
        return f"{size} of {size_expression} policies"
    if "^" in size_expression:
        return f"{size_expression} = {size} policies"
    return f"{size} policies"


def format_modality(summary: Summary) -> str:
    """Return a sentence with the modality and the counts of LONNs and networks."""
    lonns = format_plural(summary.lonns, "LONN")
    networks = format_plural(summary.networks, "neutral network") + summary.coverage.count_qualifier
    if summary.lonns > 1:
        return f"Multimodal: {lonns}, {summary.global_optima:,} of them global, among {networks}."
    # A summit with one LONN may have others below its floor.
    modality = "Summit" if summary.below_floor_size else "Unimodal"
    return f"{modality}: {lonns}, among {networks}."


def format_weight_scope(problem: ProblemDescription, is_exact: bool = True) -> str:
    """Return the weights and episodes for which a result holds, or "" if the policies have no weights.

    Args:
        problem: The problem.
        is_exact: Whether the result is exact, rather than estimated.
    """
    if problem.kind != "weights":
        return ""
    parameters = problem.parameters
    weight_bound = parameters["weight range"]
    weight_interval = f"[-{weight_bound}, {weight_bound}]"
    episode_count = parameters.get("episodes")
    episodes = "this one episode" if episode_count == "1" else f"these {episode_count} episodes"

    if problem.is_continuous:
        note = f"Weights are uniform in {weight_interval}."
        if episode_count is not None:
            note += f" Fitness is that of {episodes}."
        return note

    scope = f"this lattice, of {parameters['levels']} levels in {weight_interval},"
    if SLICE_KEY in parameters:
        dimensions = format_plural(problem.length, "dimension")
        scope = f"this slice of the weights, of {dimensions} with {parameters['levels']} levels,"
    if episode_count is not None:
        scope += f" and {episodes},"
    predicate = "is exact" if is_exact else "holds"
    return f"The result {predicate} for {scope} and no more."


def format_search_lattice(manifest: Manifest) -> str:
    """Return the lattice on which continuous weights were searched, or "" if no such search is stored."""
    if not manifest.problem.is_continuous or not manifest.details.keys() & {"sampled_lon", "search"}:
        return ""
    return (
        f"Searches move each weight on a lattice of {CONTINUOUS_SEARCH_LEVELS} levels. "
        f"Sampling with {format_option('levels')} chooses another."
    )


def format_start_scope(problem: ProblemDescription) -> str:
    """Return which starts of a Gymnasium environment a result covers, or "" for any other problem."""
    if problem.kind not in _GYMNASIUM_KINDS:
        return ""
    parameters = problem.parameters
    if problem.kind == "minigrid" and LAYOUTS_KEY not in parameters:
        first_seed = int(parameters["seed"])
        layout_count = 1
    elif LAYOUT_SEED_KEY in parameters:
        first_seed = int(parameters[LAYOUT_SEED_KEY])
        layout_count = int(parameters[LAYOUTS_KEY])
    else:
        return "The starts are those of reset, with their probabilities."
    if layout_count > 1:
        return (
            f"The starts are only those of the seeds {first_seed} to {first_seed + layout_count - 1}, equally likely."
        )
    return (
        f"The start is only that of seed {first_seed}, and a policy may do worse from others. "
        f"{format_option('layouts', 'all')} covers them all."
    )


def format_rollout_scope(problem: ProblemDescription) -> str:
    """Return the caveat of tabular policies whose fitness comes from rollouts, or "" for any other problem."""
    if problem.kind != "rollouts":
        return ""
    episodes = format_plural(int(problem.parameters["episodes"]), "seeded episode")
    note = f"Fitness is itself an estimate: the mean return of {episodes}. The intervals do not include its error."
    if "observations" in problem.parameters:
        note += " The observations that random actions did not reach share the last entry."
    return note


def format_omissions(omissions: Mapping[str, str]) -> list[str]:
    """Return one note for each distinct reason in ``omissions``, which maps an omitted result to its reason."""
    results_by_reason = defaultdict(list)
    for result, reason in omissions.items():
        results_by_reason[reason].append(result)
    return [f"Omitted: {', '.join(results)}. {reason}" for reason, results in results_by_reason.items()]


def list_edge_count_notes(manifest: Manifest) -> list[str]:
    """Return a note with the edge count of each stored graph."""
    notes = []
    for view_name, graph_name in _GRAPH_NAMES.items():
        if view_name in manifest.tables:
            edges = format_plural(manifest.count_rows(view_name), "edge") + manifest.coverage.count_qualifier
            subject = graph_name.format(escape_distance=manifest.escape_distance)
            notes.append(f"{subject} has {edges}, in the view {view_name}.")
    return notes


def list_coverage_notes(manifest: Manifest) -> list[str]:
    """Return the limits of an exact result: a summit's floor, the starts, and a lattice's weights and episodes."""
    notes = [
        manifest.coverage.warning_text,
        format_start_scope(manifest.problem),
        format_weight_scope(manifest.problem),
    ]
    return [note for note in notes if note]


def list_estimate_notes(manifest: Manifest) -> list[str]:
    """Return the sampling method, if there is a sample, and the caveats of a landscape that has no networks."""
    if manifest.coverage.kind == "sampled-lon":
        notes = [
            *list_sampled_lon_notes(manifest),
            _format_optimum_note(manifest),
            format_weight_scope(manifest.problem, is_exact=False),
            format_search_lattice(manifest),
            format_start_scope(manifest.problem),
            format_rollout_scope(manifest.problem),
        ]
        return [note for note in notes if note]
    if "sample" not in manifest.details:
        notes = [
            f"{manifest.coverage.warning_text} {_format_optimum_note(manifest)}",
            "sample adds estimates of the distribution, and ingest the networks if they are within its limits.",
            format_start_scope(manifest.problem),
        ]
        return [note for note in notes if note]

    sample_details = manifest.details["sample"]
    samples = format_plural(sample_details["samples"], "sample")
    notes = [
        f"Estimated by {sample_details['method']} sampling: {samples}, seed {sample_details['seed']}. "
        f"An interval needs {MIN_EFFECTIVE_SAMPLES} effective samples."
    ]
    outcomes = {fitness_bin.outcome for fitness_bin in read_estimated_bins(manifest)}
    if outcomes == {"non-completing"}:
        notes.append("No policy that completes was seen.")
    optimum_note = _format_optimum_note(manifest)
    weight_scope = format_weight_scope(manifest.problem, is_exact=False)
    notes.append(f"{manifest.coverage.warning_text} {optimum_note} {weight_scope}".strip())
    notes += [format_start_scope(manifest.problem), format_rollout_scope(manifest.problem)]
    notes += [*list_sampled_lon_notes(manifest), format_search_lattice(manifest)]
    notes.append(_format_next_steps(manifest))
    return [note for note in notes if note]


def _format_next_steps(manifest: Manifest) -> str:
    """Return which commands and options show more of a sampled landscape, or "" if it has no tabular model."""
    best = find_searched_best_policy(manifest)
    if best is None:
        return ""
    sentences = []
    if "fallback" in manifest.details:
        sentences.append(
            "There are too many behaviours to list, even at the best level. "
            f"An explicit {format_option('floor')} gives the summit a larger budget, and a shorter "
            f"{format_option('horizon')} makes fewer behaviours. sample with more {format_option('samples')} narrows "
            "the intervals."
        )
    if not best.is_proven:
        sentences.append(f"optimise, with a long {format_option('time_limit')}, narrows the gap.")
    return " ".join(sentences)


def _format_optimum_note(manifest: Manifest) -> str:
    """Return what the searches have shown of the optimum: its value, a bound, or neither."""
    best = find_searched_best_policy(manifest)
    if best is not None and best.is_proven:
        return f"The optimum is {format_number(best.fitness)}, proven by branch and bound."
    if best is None:
        note = "The best seen is not known to be optimal."
        bound = manifest.details["sample"].get("bound") if "sample" in manifest.details else None
    else:
        note = f"The best policy found has fitness {format_number(best.fitness)}, and is not known to be optimal."
        bound = best.bound
    if bound is not None:
        note += f" No policy is better than {bound:.6g}."
    return note


def list_notes(manifest: Manifest, summary: Summary) -> list[str]:
    """Return the caveats that a reader needs before quoting the summary of a complete landscape or a summit."""
    notes = list_coverage_notes(manifest)
    if manifest.is_floor_automatic:
        worse_side = "lower" if manifest.problem.sign > 0 else "higher"
        notes.append(
            f"The complete landscape has too many behaviours. A {worse_side} {format_option('floor')} goes deeper, and "
            f"{format_option('max_behaviours')} lists them all up to that number, however long it takes."
        )
    notes.extend(_generate_completion_notes(manifest.problem, summary))
    notes.extend(_generate_fitness_notes(manifest, summary))
    notes.extend(_generate_table_notes(manifest))
    notes.append(_format_stored_rows(manifest))
    notes.extend(list_sampled_lon_notes(manifest))
    return notes


def _generate_completion_notes(problem: ProblemDescription, summary: Summary) -> Iterator[str]:
    """Yield the notes on policies that do not complete the task."""
    if summary.has_no_completing_policy and not summary.below_floor_size:
        qualifier = " within the horizon" if problem.horizon else ""
        yield f"Nothing completes: no policy finishes the task{qualifier}."
    completing_shares = [network.completing_share or 0 for network in summary.top_networks]
    if any(0 < share < 1 for share in completing_shares):
        yield "Policies that finish on the last allowed step have the same fitness as those that fail."


def _generate_fitness_notes(manifest: Manifest, summary: Summary) -> Iterator[str]:
    """Yield the notes on the direction of optimisation and on ties."""
    problem = manifest.problem
    direction_origin = manifest.provenance.get("direction_from")
    if direction_origin:
        better_side = "higher" if problem.sign > 0 else "lower"
        yield f"Fitness is {problem.direction}d, {_DIRECTION_ORIGINS[direction_origin]}: {better_side} is better."
    if manifest.merged_value_count:
        yield describe_merged_values(manifest.merged_value_count)
    if problem.tolerance:
        yield f"The networks hold at tolerance {problem.tolerance:g}: values within that relative gap are one level."
    formatted_levels = [
        format_number(fitness_bin.lowest)
        for fitness_bin in summary.bins
        if fitness_bin.lowest == fitness_bin.highest and fitness_bin.outcome != "non-completing"
    ]
    if len(set(formatted_levels)) < len(formatted_levels):
        yield AMBIGUOUS_LEVELS_NOTE


def _format_neighbourhood(neighbourhood: str) -> str:
    """Return the only move rule or, for one rule per entry, a phrase such as "any (step for entries 1, 3)"."""
    rules = neighbourhood.split()
    main_rule, *other_rules = sorted(dict.fromkeys(rules), key=rules.count, reverse=True)
    exceptions = []
    for other_rule in other_rules:
        entries = [str(entry) for entry, rule in enumerate(rules) if rule == other_rule]
        noun = "entry" if len(entries) == 1 else "entries"
        exceptions.append(f"{other_rule} for {noun} {', '.join(entries)}")
    return f"{main_rule} ({'; '.join(exceptions)})" if exceptions else main_rule


def _generate_table_notes(manifest: Manifest) -> Iterator[str]:
    """Yield the notes on a source table: its unmeasured policies, its named entries and its missing rows."""
    problem = manifest.problem
    unmeasured_count = int(manifest.provenance.get("unmeasured", 0))
    if unmeasured_count:
        yield f"Not measured: {format_plural(unmeasured_count, 'policy', 'policies')}."
    labelled_entries = zip(problem.labels[:_MAX_LABELLED_ENTRIES], problem.space.alphabets, strict=False)
    for entry, (labels, alphabet) in enumerate(labelled_entries):
        yield _format_entry_labels(entry, labels, alphabet)
    if not problem.is_complete:
        yield "Missing policies are excluded from every neighbourhood, and shares are of the rows present."


def _format_entry_labels(entry: int, labels: list[str], alphabet: str) -> str:
    """Return a note such as "Entry 1 is Dose: 0 = low, 1 = high.".

    Args:
        entry: The position in a policy, from 0, as in the view ``entries``.
        labels: The entry's name, followed by the value of each letter.
        alphabet: The entry's letters.
    """
    entry_name, *values = labels
    definitions = values
    if values != list(alphabet):
        definitions = [f"{letter} = {value or '(empty)'}" for letter, value in zip(alphabet, values, strict=True)]
    return f"Entry {entry} is {entry_name}: {', '.join(definitions)}."


def _format_stored_rows(manifest: Manifest) -> str:
    """Return a note with the route and the counts of stored records and behaviours."""
    stored_rows = "no records"
    if manifest.has_records:
        stored_rows = format_plural(manifest.count_rows("policies"), "record")
    if "behaviours" in manifest.tables:
        stored_rows += ", " + format_plural(manifest.count_rows("behaviours"), "behaviour")
    return f"Exact, from {manifest.route}. Stored: {stored_rows}."
