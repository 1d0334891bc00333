"""Reruns every measurement of the manual, or the sections named: python -m benchmarks [SECTION...]."""

import subprocess
import sys

lazy from benchmarks import (
    coverage,
    exploration,
    features,
    findings,
    neutrality,
    optimum,
    peers,
    plateaus,
    policy_lookup,
    queries,
    reports,
    sampled_lons,
    scaling,
    slices,
    timings,
)

# The lambdas defer each import until its section runs.
SECTIONS = {
    "headlines": lambda: peers.measure_headlines(),
    "tables": lambda: peers.compare_tables(),
    "files": lambda: peers.compare_file_ingest(),
    "basins": lambda: peers.compare_basins(),
    "plateaus": lambda: plateaus.compare_plateau_analyses(),
    "lons": lambda: sampled_lons.compare_sampled_lons(),
    "epistasis": lambda: peers.compare_epistasis(),
    "rollouts": lambda: peers.compare_rollouts(),
    "slices": lambda: slices.compare_slices(),
    "gradients": lambda: policy_lookup.time_stochastic_policies(),
    "exploration": lambda: exploration.compare_exploration(),
    "proofs": lambda: optimum.compare_proofs(),
    "anytime": lambda: optimum.compare_anytime_results(),
    "optimise": lambda: optimum.time_optimise_commands(),
    "defaults": lambda: optimum.time_default_ingests(),
    "records": lambda: peers.compare_record_writing(),
    "placing": lambda: policy_lookup.compare_policy_evaluation(),
    "lookups": lambda: queries.time_lookups(),
    "joins": lambda: queries.compare_joins(),
    "sweeps": lambda: queries.time_sweeps(),
    "many": lambda: queries.time_many_landscapes(),
    "commands": lambda: timings.time_commands(),
    "mazes": lambda: timings.time_maze_batch(),
    "studies": lambda: timings.time_analyses(),
    "summit": lambda: timings.time_summits(),
    "search": lambda: timings.measure_search_rates(),
    "corridors": lambda: timings.time_corridors(),
    "reports": lambda: reports.time_reports(),
    "large": lambda: timings.time_large_inputs(),
    "features": lambda: features.time_features(),
    "scaling": lambda: scaling.measure_scaling(),
    "findings": lambda: findings.print_findings(),
    "neutrality": lambda: neutrality.measure_neutrality(),
    "coverage": lambda: coverage.measure_interval_coverage(),
}


def run_sections(section_names):
    """Run one section in this process, or several in one process each."""
    for name in section_names:
        if name not in SECTIONS:
            sys.exit(f"There is no section {name}. They are: {' '.join(SECTIONS)}")
    if len(section_names) == 1:
        (name,) = section_names
        print(f"\n## {name}\n")
        SECTIONS[name]()
        return
    # A child's peak memory includes its parent's, so no section may inherit another's imports.
    for name in section_names:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    run_sections(sys.argv[1:] or list(SECTIONS))
