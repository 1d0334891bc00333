"""The name and the definition of each metric. ``analysis.structure.metrics`` computes them."""

METRIC_DEFINITIONS = {
    "networks": "Neutral networks: connected sets of policies of equal fitness.",
    "lonns": "Networks in which no member has a better neighbour.",
    "global_optima": "Networks at the best fitness.",
    "neutrality": "The share of neighbour pairs with equal fitness.",
    "non_neutral_share": "1 minus the neutrality, at full precision.",
    "autocorrelation": "The correlation of fitness between neighbours. Near 1 is smooth.",
    "fdc": "The correlation of fitness with the distance to the nearest global optimum. Negative is easy.",
    "best_fitness": "The optimum.",
    "gamma": "The correlation of a move's effects in neighbouring backgrounds. 1 is additive.",
    "roughness_slope": (
        "The root mean square residual of the additive fit, divided by its mean absolute effect. 0 is additive."
    ),
    "magnitude_epistasis": (
        "The share of double-mutant cycles that are not additive, but in which no effect changes sign."
    ),
    "sign_epistasis": "The share of double-mutant cycles in which one move's effect changes sign.",
    "reciprocal_sign_epistasis": "The share of double-mutant cycles in which both moves' effects change sign.",
    "funnels": "Sinks: LONNs, with equal ones joined, from which no escape edge leads to a better one.",
    "global_funnels": "Sinks at the best fitness.",
    "global_sink_strength": "The global sinks' share of the weight of the improving escape edges into sinks.",
    "fdc_spearman": "The rank correlation of fitness with the distance to the nearest global optimum.",
    "lon_density": "The share of the pairs of distinct LONNs that the LON joins.",
    "lon_clustering": "The mean share of the pairs of a LONN's neighbours in the LON that are joined themselves.",
    "lon_self_loop_weight": "The mean weight of the LON's edge from a LONN to itself.",
}
FUNNEL_METRICS = ("funnels", "global_funnels", "global_sink_strength")
"""The metrics that depend on the escape distance. ``sample --lon-runs`` estimates them."""
LATER_METRICS = (*FUNNEL_METRICS, "fdc_spearman", "lon_density", "lon_clustering", "lon_self_loop_weight")
"""Their columns are at the end of ``features``, so that no earlier column has moved."""
COUNT_METRICS = ("networks", "lonns", "global_optima", "funnels", "global_funnels")
"""The metrics whose values are integers."""
SAMPLED_METRICS = ("neutrality", "non_neutral_share", "autocorrelation")
"""The metrics that every ``sample`` estimates."""
