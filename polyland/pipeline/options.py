"""The options that control how an ingest computes and stores a problem.

They are declared like the problem options: see ``polyland.options``. ``polyland --help`` imports this module, so the
routes are imported lazily.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from polyland.errors import SettingError, format_option
from polyland.options import HelpPanel, OptionInfo, ProblemKeywords, ProblemOptions, get_option_declarations
from polyland.validation import validate_bool, validate_choice, validate_finite_number, validate_integer
lazy from polyland.pipeline.routes import ROUTES
lazy from polyland.routes.behaviours.tree import MAX_BEHAVIOURS_LIMIT
lazy from polyland.store.manifest import Manifest


@dataclass(frozen=True, kw_only=True)
class IngestOptions:
    """The validated options of an ingest. None selects the automatic choice.

    To add an option, declare it here and list its type in ``IngestKeywords``.
    """

    replace: Annotated[
        bool, OptionInfo(HelpPanel.GENERAL, "Replace another problem that is stored under the name.", flag="--replace")
    ] = False
    floor: Annotated[
        float | None, OptionInfo(HelpPanel.ROUTE, "Keep only the summit: the policies at least this good.")
    ] = None
    records: Annotated[
        bool | None,
        OptionInfo(HelpPanel.ROUTE, "Store one row per policy. Default: up to 2^24 policies, if that is quick."),
    ] = None
    route: Annotated[
        str | None,
        OptionInfo(HelpPanel.ROUTE, "The route that finds the networks.", flag="--from", metavar="records|behaviours"),
    ] = None
    part_size: Annotated[
        int | None, OptionInfo(HelpPanel.ROUTE, "Policies or patterns that a kernel contracts before SQL takes over.")
    ] = None
    max_behaviours: Annotated[
        int | None, OptionInfo(HelpPanel.ROUTE, "Reject a problem with more, instead of choosing a floor.")
    ] = None

    def __post_init__(self) -> None:
        if self.route is not None:
            route_name = str(self.route).lower().replace("behaviors", "behaviours")
            object.__setattr__(self, "route", validate_choice("route", route_name, ROUTES))
        if self.floor is not None:
            object.__setattr__(self, "floor", validate_finite_number("floor", self.floor))
        validate_bool("replace", self.replace)
        if self.records is not None:
            validate_bool("records", self.records)
        if self.route == "records" and self.records is False:
            raise SettingError(
                f"{format_option('route', 'records')} cannot be combined with {format_option('records', False)}.",
                "records",
            )
        if self.part_size is not None:
            object.__setattr__(self, "part_size", validate_integer("part_size", self.part_size))
        if self.max_behaviours is not None:
            max_behaviours = validate_integer("max_behaviours", self.max_behaviours, maximum=MAX_BEHAVIOURS_LIMIT)
            object.__setattr__(self, "max_behaviours", max_behaviours)

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> IngestOptions:
        """Return the options that reproduce a stored ingest: its route, its floor and its choice of records."""
        return cls(records=manifest.has_records, route=manifest.route, floor=manifest.floor)

    @property
    def is_extent_automatic(self) -> bool:
        """Whether predicted work decides between the complete landscape, the summit, and the optimum with estimates."""
        return self.floor is None and self.route is None and self.max_behaviours is None and not self.records


INGEST_OPTIONS = get_option_declarations(IngestOptions)


class OptimiseKeywords(ProblemKeywords, total=False):
    """The static type of the problem options of ``Warehouse.optimise``: all of ``ProblemOptions``."""

    seed: int | None


class IngestKeywords(OptimiseKeywords, total=False):
    """The static type of the keywords of ``Warehouse.ingest``: all of ``ProblemOptions`` and ``IngestOptions``."""

    replace: bool
    floor: float | None
    records: bool | None
    route: str | None
    part_size: int | None
    max_behaviours: int | None


def parse_ingest_keywords(keywords: Mapping[str, Any]) -> tuple[IngestOptions, ProblemOptions]:
    """Split the keyword arguments of ``Warehouse.ingest`` into the two sets of options, and validate them.

    Raises:
        SettingError: If a keyword is unknown or its value is invalid.
    """
    ingest_keywords = {name: value for name, value in keywords.items() if name in INGEST_OPTIONS}
    problem_keywords = {name: value for name, value in keywords.items() if name not in INGEST_OPTIONS}
    return IngestOptions(**ingest_keywords), ProblemOptions.from_keywords(problem_keywords)
