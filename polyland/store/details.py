"""The types of the JSON objects in a manifest. Every key is part of the storage format."""

from typing import Any, NotRequired, TypedDict


class Provenance(TypedDict):
    """The source of a landscape, and the time and the software of its creation."""

    source: str
    """A file's name without its directory, an id, or a type's name."""
    created: str
    software: str
    direction_from: NotRequired[str]
    """``given``, ``export`` or ``default``; or empty if the direction is part of the problem."""
    unmeasured: NotRequired[str]
    """The number of policies that the source lists without a fitness."""


class IngestDetails(TypedDict):
    """The counts that ``list`` and ``show`` print without reading a table."""

    best_fitness: float
    networks: int
    lonns: int
    is_floor_automatic: NotRequired[bool]
    merged_values: NotRequired[int]


class FallbackDetails(TypedDict):
    """The limits under which an ingest with no options could list neither the landscape nor its summit."""

    behaviours: int
    work: int
    floor_behaviours: int
    floor_work: int


class AnalyseDetails(TypedDict):
    """The input of an analysis, and its omitted results."""

    with_records: bool
    left_out: dict[str, str]
    """The reason for each omitted result, by its name."""
    escape_distance: NotRequired[int]
    unfinished_count: NotRequired[int]
    """How many of the omitted results the analysis had not reached when it stopped."""


class EstimatedBinJson(TypedDict):
    """A row of the estimated distribution, or a bin of rows."""

    lowest: float
    highest: float
    outcome: str
    share: float
    interval: list[float] | None


class ProfilePointJson(TypedDict):
    """A row of the neutrality profile."""

    step: float
    neutrality: float
    low: float
    high: float


class OptimumDetails(TypedDict, total=False):
    """What branch and bound has shown about an environment: ``optimum``, or else ``bound`` and ``best``."""

    optimum: list[Any]
    """The proven optimum as a float, and a policy that has it as text."""
    bound: float
    best: list[Any]
    """The best fitness found, and a policy that has it as text. A sample of format 3 or earlier lacks it."""


class OptimiseDetails(OptimumDetails):
    """The best result of all runs of ``optimise``, and the option of the last."""

    time_limit: float


class GradientOptimumJson(TypedDict):
    """A fitness at which runs of gradient ascent have converged."""

    fitness: float
    runs: int
    best_run: int


class StochasticDetails(TypedDict):
    """The best stochastic policy of all searches, and the options and the optima of the last."""

    time_limit: float
    starts: int
    policy: str
    fitness: float
    bound: float
    is_proven: bool
    optima: list[GradientOptimumJson]


class SampleDetails(OptimumDetails):
    """The options of a sample, and the results that are displayed without reading a table."""

    samples: int
    seed: int
    method: str
    pairs: int
    bars: list[EstimatedBinJson]
    profile: NotRequired[list[ProfilePointJson]]
    lists_optimum: NotRequired[bool]
    """Whether the sample, and not the analysis, supplies the metric ``best_fitness``."""


class SampledLonDetails(TypedDict):
    """The options of a sampled LON, and the results that are displayed without reading a table."""

    runs: int
    stall: int
    drift: int
    escape_distance: int
    seed: int
    funnels: int
    continued_climbs: int
    best: list[Any]
    """The best fitness found, and a policy that has it as text."""
    funnels_left_out: NotRequired[str]
    """Why the table ``sampled_funnels`` is not stored."""


class SearchSettings(TypedDict):
    """The options of one algorithm's runs. A user's optimiser has no seed, and recovered runs may lack the rest."""

    runs: int
    budget: int | None
    seed: int | None
    target: float | None


class ManifestDetails(TypedDict, total=False):
    """The details of each artifact that was built, by its name."""

    ingest: IngestDetails
    fallback: FallbackDetails
    """In place of ``ingest``, if that stored the optimum and estimates."""
    analyse: AnalyseDetails
    optimise: OptimiseDetails
    stochastic: StochasticDetails
    sample: SampleDetails
    sampled_lon: SampledLonDetails
    search: dict[str, SearchSettings]
    """By algorithm."""
