"""Carries tags from the user, through a loaded source, to its landscape."""

from collections.abc import Mapping

from polyland.execution.resources import Resources
from polyland.options import ProblemOptions
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.tags import validate_tags
lazy from polyland.readers.loader import LoadedSource, load_source
lazy from polyland.store import management


def load_tagged_source(
    source: object, options: ProblemOptions, tags: Mapping[str, object] | None, resources: Resources
) -> LoadedSource:
    """Load ``source``, and add the user's ``tags`` to its own. On the same key, the user's value wins."""
    user_tags = {} if tags is None else validate_tags(tags)
    loaded_source = load_source(source, options, resources.progress, resources.limits)
    return loaded_source._replace(tags=validate_tags({**loaded_source.tags, **user_tags}))


def add_source_tags(
    catalog: Catalog, resources: Resources, source: LoadedSource, snapshot: LandscapeSnapshot
) -> LandscapeSnapshot:
    """Add the tags of ``source`` to a landscape that existed before. A new one was published with them."""
    if source.tags.items() <= snapshot.manifest.tags.items():
        return snapshot
    management.tag_landscapes(catalog, [snapshot.name], source.tags, (), resources.progress)
    return catalog.get_snapshot(snapshot.name)
