"""Selects the ingest options that a reader passes on to a tabular model."""

from polyland.environments.keywords import ModelSettings
from polyland.errors import SettingError, format_option
from polyland.options import ProblemOptions
from polyland.validation import validate_integer


def get_model_settings(options: ProblemOptions) -> ModelSettings:
    """Return those of ``neighbourhood``, ``discount`` and ``tolerance`` that the user specified.

    The caller first rejects any of them that its source does not support.
    """
    settings = ModelSettings()
    if options.neighbourhood is not None:
        settings["neighbourhood"] = options.neighbourhood
    if options.discount is not None:
        settings["discount"] = options.discount
    if options.tolerance is not None:
        settings["tolerance"] = options.tolerance
    return settings


def list_transform_options(options: ProblemOptions) -> list[str]:
    """Return the names of the specified options that transform a tabular model."""
    option_names = ["trim"] if options.trim else []
    return [*option_names, *options.get_specified("memory", "resolution")]


def validate_resolution_options(options: ProblemOptions) -> None:
    """Reject an invalid ``resolution``, and a neighbourhood that conflicts with its moves."""
    if options.resolution is None:
        return
    resolution = validate_integer("resolution", options.resolution)
    settings = {str(key).lower(): value for key, value in options.set.items()}
    neighbourhood = options.neighbourhood or settings.get("neighbourhood")
    is_same_rule = resolution == 1 and str(neighbourhood).lower() == "any"
    if neighbourhood is not None and not is_same_rule:
        raise SettingError(
            f"With {format_option('resolution', resolution)}, a move shifts a probability of 1/{resolution} between "
            f"two actions, so {format_option('neighbourhood', neighbourhood)} does not apply.",
            "neighbourhood",
        )
