"""Builds the findings with which a landscape's article opens."""

from collections.abc import Mapping, Sequence

from polyland.analysis.optimisation.optimum import read_best_policy
from polyland.analysis.summary import MetricRow
from polyland.presentation import formatting
from polyland.presentation.number_formats import format_count_share, format_expected_share, format_number, format_plural
from polyland.presentation.queries import format_query, format_view_query
from polyland.presentation.report.sections import MANIFEST_NOTE, Findings, Source
from polyland.presentation.report_data import ReportData
from polyland.presentation.view_models.tables import format_metric_value
from polyland.spaces.counts import format_count
from polyland.store.coverage import SAMPLED_LON_CAVEAT
from polyland.store.manifest import Manifest

_MAIN_METRIC_NAMES = ("funnels", "neutrality", "fdc")


def build_findings(report_data: ReportData) -> Findings:
    """Build the main numbers of a landscape, and the caveats that a reader needs before quoting them."""
    if report_data.manifest.coverage.has_networks:
        return _build_exact_findings(report_data)
    return _build_partial_findings(report_data)


def _build_exact_findings(report_data: ReportData) -> Findings:
    """Build the findings of a complete landscape or a summit."""
    manifest = report_data.manifest
    summary = report_data.summary
    policy_count = manifest.problem.size
    metrics, metrics_sql = report_data.metrics
    qualifier = manifest.coverage.count_qualifier
    statistics = [
        ("best fitness", format_number(summary.best)),
        ("optimal share", format_count_share(summary.best_size, policy_count)),
        (f"neutral networks{qualifier}", f"{summary.networks:,}"),
        (f"local optima (LONNs){qualifier}", f"{summary.lonns:,}"),
        *_list_metric_statistics(metrics["exact"], qualifier),
    ]
    queries = [format_query(report_data.name, "summary/counts", ["networks"]), metrics_sql]

    optimal_policies = "One policy is" if summary.best_size == 1 else f"{format_count(summary.best_size)} policies are"
    sentences = [formatting.format_modality(summary), f"{optimal_policies} optimal."]
    if summary.lonns > summary.global_optima and manifest.floor is None:
        (row,), climb_sql = report_data.queries.run_file("report/climb_success", ["networks", "basins"])
        if row["expected_size"]:
            share = format_expected_share(row["expected_size"], policy_count)
            sentences.append(f"Hill climbing from a random policy ends in a global optimum with probability {share}.")
            queries.append(climb_sql)
    notes = formatting.list_notes(manifest, summary)
    return Findings(
        sentences=sentences,
        statistics=statistics,
        notes=notes,
        caveats=_select_caveats(notes, manifest),
        source=Source(queries=queries),
    )


def _select_caveats(notes: Sequence[str], manifest: Manifest) -> list[str]:
    """Return the notes that hold the warning of the landscape's coverage, or that of a sampled LON."""
    warning_texts = [text for text in (manifest.coverage.warning_text, SAMPLED_LON_CAVEAT) if text]
    return [note for note in notes if any(text in note for text in warning_texts)]


def _list_metric_statistics(metrics: Mapping[str, MetricRow], qualifier: str) -> list[tuple[str, str]]:
    """Return the (label, value) pairs of the main metrics that have a value."""
    statistics = []
    for name in _MAIN_METRIC_NAMES:
        value = metrics[name].value if name in metrics else None
        if value is None:
            continue
        text = f"{value:.3g}"
        if name == "funnels":
            text = f"{value:,.0f}"
        elif text in ("1", "-1"):
            # A rounded value must not read as the metric's extreme.
            text = format_metric_value(name, metrics)
        statistics.append((name + qualifier, text))
    return statistics


def _build_partial_findings(report_data: ReportData) -> Findings:
    """Build the findings of a landscape that has only estimates, a sampled LON or a best policy."""
    manifest = report_data.manifest
    sentences = []
    statistics = []
    view_names = []
    best = read_best_policy(report_data.snapshot)
    if best is not None:
        view_names.append("optimum")
        if best.is_proven:
            sentences.append("The optimum is proven.")
            statistics.append(("best fitness", format_number(best.fitness)))
        else:
            sentences.append("The optimum is not proven.")
            statistics += [("best fitness found", format_number(best.fitness)), ("bound", format_number(best.bound))]
    if "sample" in manifest.details:
        view_names += ["estimates", "metrics"]
        samples = format_plural(manifest.details["sample"]["samples"], "sample")
        sentences.append(f"The distribution is estimated from {samples}.")
    if "sampled_lon" in manifest.details:
        view_names.append("sampled_optima")
        details = manifest.details["sampled_lon"]
        sentences.append(f"The LON is estimated from {format_plural(details['runs'], 'run')} of iterated local search.")
        statistics.append(("best sampled optimum", format_number(details["best"][0])))
        statistics.append(("optima seen", f"{manifest.count_rows('sampled_optima'):,}"))
    statistics += _list_metric_statistics(report_data.metrics.rows_by_method["sampled"], ", estimated")
    queries = [format_view_query(report_data.name, view_name) for view_name in view_names]
    notes = formatting.list_estimate_notes(manifest)
    return Findings(
        sentences=[*sentences, "The neutral networks are not enumerated."],
        statistics=statistics,
        notes=notes,
        caveats=_select_caveats(notes, manifest),
        source=Source(queries=queries, note=MANIFEST_NOTE),
    )
