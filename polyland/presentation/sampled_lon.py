"""The notes that describe a sampled LON, shared by the terminal, notebooks and the report."""

from polyland.errors import format_option
from polyland.presentation.number_formats import format_plural
from polyland.store.coverage import SAMPLED_LON_CAVEAT
from polyland.store.manifest import Manifest


def list_sampled_lon_notes(manifest: Manifest) -> list[str]:
    """Return the counts, the settings and the caveats of the sampled LON, or nothing if there is none."""
    details = manifest.details.get("sampled_lon")
    if details is None:
        return []
    optima = format_plural(manifest.count_rows("sampled_optima"), "optimum", "optima")
    edges = format_plural(manifest.count_rows("sampled_lon_edges"), "edge")
    notes = [
        f"Sampled LON: {optima}, {edges} and {format_plural(details['funnels'], 'funnel')}, from "
        f"{format_plural(details['runs'], 'run')} of iterated local search (seed {details['seed']}, "
        f"escape distance {details['escape_distance']}, stall {details['stall']:,}, drift {details['drift']:,}).",
        SAMPLED_LON_CAVEAT,
    ]
    if details["continued_climbs"]:
        notes.append(
            f"{format_plural(details['continued_climbs'], 'climb')} stopped on a plateau from which another climb "
            f"improved, and followed that one. A higher {format_option('lon_drift')} finds more exits."
        )
    if "funnels_left_out" in details:
        notes.append(f"Omitted: sampled_funnels. {details['funnels_left_out']}")
    return notes
