"""The keys of a model's stored parameters. It loads without numpy."""

TRIMMED_ENTRIES_KEY = "trimmed to entries"
"""The key in ``parameters`` that stores ``ProblemDescription.retained_entries``, as space-separated integers."""

MEMORY_KEY = "memory"
"""The key in ``parameters`` that stores the number of memory states."""

RESOLUTION_KEY = "resolution"
"""The key in ``parameters`` that stores the K of which action probabilities are multiples of 1/K."""

LAYOUTS_KEY = "layouts"
"""The key of the number of seeds whose starts a Gymnasium model covers, or of "all"."""
LAYOUT_SEED_KEY = "layout seed"
"""The key of the first of those seeds."""
