"""The size limits and task sizes that a warehouse runs under, as one immutable object.

The defaults are the product's behaviour. Tests pass smaller values, so that a small input takes a large input's path.
"""

from dataclasses import dataclass

MIN_LONG_POLICY_LENGTH = 2048
"""From this many entries on, patterns may be stored run-length encoded. Readers rely on it, so it must not increase."""


@dataclass(frozen=True)
class Limits:
    """Reaches the code as ``Resources.limits``, ``Pool.limits`` and ``Catalog.limits``."""

    # The exploration of a Gymnasium environment.
    max_explored_states: int = 300_000
    max_explored_bytes: int = 1 << 30
    """The total size of the states' arrays and containers."""
    max_branches: int = 200_000
    """The maximum number of branches of the draws in one call of ``reset`` or ``step``."""
    max_total_branches: int = 5_000_000
    """The maximum number of calls in one exploration, projected from the states that await expansion."""

    # The choices that an ingest and a sample make when they have no options. See ``polyland.routes.work``.
    automatic_ingest_work: int = 25 * 10**9
    """The predicted work up to which an ingest stores records, and the complete landscape or a summit."""
    default_sample_work: int = 8 * 10**9
    """The predicted work to which the default sample of a tabular model is reduced."""

    # Records.
    partition_size: int = 1 << 22
    """The maximum number of policies in a partition, for a space of up to 2^28 policies."""
    max_components: int = 1 << 27
    """The maximum number of components of the records, except of a table. They take about 20 GB."""

    # Behaviours and branch and bound.
    default_max_behaviours: int = 100_000_000
    """Above this count an ingest with no floor stores only the summit, however little work each behaviour takes."""
    compact_level_threshold: int = 1 << 24
    """Above this leaf count, the leaves' levels are stored as uint8 if they fit."""
    max_pattern_runs: int = 1 << 25
    """The maximum number of runs in the run-length encoding of long patterns. With more, they are stored as text."""
    automatic_floor_work: int = 10**10
    """The work, roughly in transitions read, that one search for the automatic floor may take."""
    automatic_floor_leaves: int = 500_000
    """The maximum number of leaves that the automatic floor keeps."""
    serial_search_work: int = 3 * 10**7
    """A search within this work and ``serial_search_leaves`` is not split into tasks."""
    serial_search_leaves: int = 1 << 15
    """See ``serial_search_work``."""
    search_task_count: int = 512
    """The number of subtrees into which a parallel search is split."""
    checkpoint_after_seconds: float = 2.0
    """A search that lasts longer saves each finished task, for a rerun to resume from."""
    proof_work: int = 15 * 10**8
    """The work that a proof of the optimum may take. 0 skips the proof."""
    optimum_slice_work: int = 10**6
    """The work after which a thread of the search for the optimum first reconsiders what to do."""
    optimum_serial_work: int = 2 * 10**7
    """A search for the optimum within this work runs on one thread, so its policy is the same on every run."""
    optimum_best_first_work: int = 5 * 10**8
    """After this work, it spends a share on narrowing the gap."""

    # Structure and sampling.
    max_analysed_policies: int = 1 << 26
    """The maximum number of records that ``analyse`` holds in memory."""
    max_analysed_behaviours: int = 10_000_000
    """The maximum number of behaviours from which ``analyse`` builds the graph of networks."""
    max_network_edges: int = 1 << 28
    """The maximum number of edges in the graph of networks."""
    max_listed_moves: int = 300_000_000
    """The maximum number of moves between the policies of a table that lacks some, for the basins."""
    max_basin_transitions: int = 150_000_000
    """The maximum number of transient transitions in the lumped Markov chain of the basins."""
    max_attraction_probabilities: int = 1 << 28
    """The maximum number of positive probabilities of that chain, and of rows in the view ``attraction``."""
    max_lon_work: int = 10**11
    """The maximum number of operations for each of those probabilities, the LON, its clustering and escape edges."""
    max_lon_edges: int = 1 << 28
    """The maximum number of edges in the LON, and of escape edges, by estimate."""
    basin_work_per_task: int = 1 << 24
    """The operations in one task of those computations. A plateau that takes more is solved on all threads."""
    min_factorised_iterations: int = 100
    """Such a plateau is factorised instead if it takes this many iterations, and its factors are small."""
    analysis_checkpoint_seconds: float = 0.5
    """The finished results of an analysis are published once they have taken this long."""
    max_funnel_work: int = 10**10
    """The limit on sinks x improving edges, for the funnels."""
    max_reach_work: int = 4 * 10**12
    """The limit on LONNs x (edges + 8 x networks), for the reach."""
    reach_words_per_task: int = 1 << 23
    """The 64-bit words of bit vectors that one task of the reach holds."""
    max_double_mutant_cycles: int = 2 * 10**10
    """The maximum number of double-mutant cycles, by estimate, over which the epistasis metrics are computed."""
    min_policies_for_planes: int = 1 << 17
    """From this size on, the cycles of a landscape with large plateaus are summed once for each distinct plane."""
    max_sampled_return_work: int = 3 * 10**7
    """If one exact return takes more work, a sample orders close returns by their floats."""
    optimum_probe_work: int = 10**10
    """The work that the probes for the share of the optimum may take."""
    max_lon_climbs: int = 10**7
    """The limit on runs x stalled climbs, for a sampled LON."""
    max_lon_letters: int = 1 << 30
    """The limit on that product times the length of a policy."""
    max_lon_plateau_policies: int = 5 * 10**7
    """The maximum number of policies on the neutral walks of a sampled LON."""

    # The store.
    retention_seconds: float = 60
    """How long the files of a replaced manifest stay, for the readers that began before it."""
    eager_hash_bytes: int = 1 << 24
    """A view's files are verified when it is built, up to this size. The rest are verified when a query reads them."""
    max_default_export_neighbours: int = 1 << 24
    """A larger ``neighbours`` view is exported only on request."""

    # Execution.
    poll_seconds: float = 0.25
    """The interval at which a pool reports progress and checks its workers."""
    connect_timeout_seconds: float = 5
    """The timeout for a Dask scheduler, and then for its first worker."""
    sources_per_process: int = 50
    """A batch starts one more process for each multiple of this count. With fewer, its start-up time dominates."""


DEFAULT_LIMITS = Limits()
