"""Writes figures and reports to files.

Each file carries a signature: a hash of its own content. An existing file is overwritten only if its signature is
valid, which shows that polyland wrote it and that it has not been modified since.
"""

import hashlib
import io
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

# These are lazy so that polyland.presentation.figures, which guards against MPLBACKEND, imports matplotlib first.
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from polyland.errors import PolylandWarning, SettingError, StoreError, format_option
from polyland.execution.resources import Resources
from polyland.pipeline.warning_groups import issue_warning
from polyland.presentation.figures import style
from polyland.presentation.figures.kinds import FIGURE_KINDS, append_caveats, get_figure_coverage
from polyland.presentation.figures.sweep import draw_sweep, format_omitted_landscapes
from polyland.presentation.report_data import ReportData
from polyland.presentation.sweep_data import SweepRequest, collect_sweep_data
from polyland.store.catalog import Catalog
from polyland.store.files import create_staging_directory, sync_to_disk
from polyland.validation import validate_choice
lazy from polyland.presentation.html.page import render_page

SWEEP_KIND = "sweep"
"""The only kind of figure that draws several landscapes."""

_DIGEST_LENGTH = 32
_SIGNATURE_PREFIX = "Drawn by polyland "
_SIGNATURE_PLACEHOLDER = _SIGNATURE_PREFIX + "0" * _DIGEST_LENGTH
_SIGNATURE_PATTERN = re.compile(rb"Drawn by polyland (?P<digest>[0-9a-f]{32}).{4}", re.DOTALL)
"""Includes the four bytes after the signature, which in a PNG are the CRC of its chunk."""
_PNG_MAGIC = b"\x89PNG"
_PNG_CHUNK_PREFIX = b"tEXtSoftware\0"
"""The type and the keyword of the PNG chunk that holds the signature."""
_METADATA_BY_FORMAT: dict[str, dict[str, str | None]] = {
    "png": {"Software": _SIGNATURE_PLACEHOLDER},
    "svg": {"Creator": _SIGNATURE_PLACEHOLDER, "Date": None},
    "pdf": {"Creator": _SIGNATURE_PLACEHOLDER, "CreationDate": None},
}
_MAX_SIGNED_FILE_BYTES = 1 << 28
_FIGURE_DPI = 200


def validate_figure_kind(kind: str) -> str:
    """Return the normalised name of a kind of figure, or raise ``SettingError`` if there is none."""
    return validate_choice("kind of figure", kind, [*FIGURE_KINDS, SWEEP_KIND], "kind")


def reject_foreign_options(kind: str, landscape_count: int, **options: object) -> None:
    """Raise ``SettingError`` if one of ``options``, or a ``landscape_count`` above 1, is for another kind of figure."""
    for name, value in options.items():
        option_kind = "policy" if name == "policy" else SWEEP_KIND
        if name == "policy" and kind == "gradient":
            continue
        if value is not None and kind != option_kind:
            raise SettingError(f"{format_option(name)} applies only to the figure '{option_kind}'; got '{kind}'.", name)
    if landscape_count > 1 and kind != SWEEP_KIND:
        raise SettingError(
            f"The figure '{kind}' draws one landscape; got {landscape_count:,}. 'sweep' and report take several.",
            "names",
        )


def draw_figure(report_data: ReportData, kind: str, path: Path | None, axes: Axes | None) -> Figure:
    """Draw one figure of a landscape.

    The caption is not drawn: it is in the figure's ``caption`` attribute and in the file's metadata. Only a partial or
    an estimated result gets a label in the image.

    Args:
        report_data: The landscape.
        kind: A key of ``FIGURE_KINDS``.
        path: A PNG, SVG or PDF file to write, or None.
        axes: The axes to draw on, or None for a new figure.

    Raises:
        SettingError: ``kind`` or the suffix of ``path`` is unknown, or a policy is set for another kind of figure.
        StoreError: The landscape lacks the figure's data, or ``path`` may not be overwritten.
    """
    kind = validate_figure_kind(kind)
    if kind == SWEEP_KIND:
        raise SettingError("The figure 'sweep' draws several landscapes. Call Warehouse.plot.", "kind")
    manifest = report_data.manifest
    reject_foreign_options(kind, 1, policy=report_data.policy)
    file_format = _validate_figure_path(path)

    with style.use_default_style():
        figure, caption, _queries = FIGURE_KINDS[kind].draw(report_data, axes)
        caption = append_caveats(caption, kind, manifest)
        figure.caption = caption  # type: ignore[attr-defined]  # The figure may be the user's own, of any class.
        coverage = get_figure_coverage(kind, manifest)
        if coverage.kind != "complete" or coverage.is_slice:
            labelled_axes = axes or figure.axes[0]
            labelled_axes.set_title(coverage.label, loc="left", fontsize=8, color=style.DARK_GREY)
        if path:
            _write_signed_file(path, _encode_figure(figure, caption, file_format))
    return figure


def draw_sweep_figure(
    catalog: Catalog, resources: Resources, request: SweepRequest, path: Path | None, axes: Axes | None
) -> Figure:
    """Draw the figure ``sweep``, and warn about the landscapes that it omits. ``path`` and ``axes`` may be None.

    Raises:
        SettingError: The metric, a tag or the suffix of ``path`` is invalid.
        StoreError: No landscape has a value, or ``path`` may not be overwritten.
    """
    file_format = _validate_figure_path(path)
    data = collect_sweep_data(catalog, resources, request)
    with style.use_default_style():
        figure, caption, _queries = draw_sweep(data, axes)
        figure.caption = caption  # type: ignore[attr-defined]  # The figure may be the user's own, of any class.
        if path:
            _write_signed_file(path, _encode_figure(figure, caption, file_format))
    if data.omission_by_name:
        issue_warning(PolylandWarning(format_omitted_landscapes(data)))
    return figure


def _validate_figure_path(path: Path | None) -> str:
    """Return the file format of ``path``, or "" for None, provided that a figure may be written there."""
    if path is None:
        return ""
    file_format = validate_choice("figure format", path.suffix.removeprefix("."), _METADATA_BY_FORMAT, "path")
    _check_path_is_replaceable(path)
    return file_format


def write_report(landscapes: Sequence[ReportData], path: Path) -> Path:
    """Write the HTML report of one or more landscapes, and return ``path``.

    Raises:
        SettingError: ``path`` has no HTML suffix.
        StoreError: ``path`` may not be overwritten.
    """
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingError(
            f"A report is an HTML page, so {path} must end in .html. polyland plot writes figures.", "path"
        )
    _check_path_is_replaceable(path)
    page = render_page(landscapes, _SIGNATURE_PLACEHOLDER)
    _write_signed_file(path, page.encode())
    return path


def _encode_figure(figure: Figure, caption: str, file_format: str) -> bytes:
    """Return the content of an image file whose metadata holds the caption and the signature placeholder."""
    caption_key = "Subject" if file_format == "pdf" else "Description"
    metadata = _METADATA_BY_FORMAT[file_format] | {caption_key: caption}
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=_FIGURE_DPI, metadata=metadata)
    return buffer.getvalue()


def _compute_digest(content: bytes) -> bytes:
    """Return the truncated hexadecimal SHA-256 of ``content`` without its signature."""
    unsigned_content = _SIGNATURE_PATTERN.sub(b"", content, count=1)
    return hashlib.sha256(unsigned_content).hexdigest()[:_DIGEST_LENGTH].encode()


def _sign_content(content: bytes) -> bytes:
    """Replace the signature placeholder in ``content`` by the signature."""
    placeholder = _SIGNATURE_PLACEHOLDER.encode()
    signature = _SIGNATURE_PREFIX.encode() + _compute_digest(content)
    if content.startswith(_PNG_MAGIC):
        placeholder = _append_png_crc(placeholder)
        signature = _append_png_crc(signature)
    return content.replace(placeholder, signature, 1)


def _append_png_crc(text: bytes) -> bytes:
    """Append the CRC of the PNG ``Software`` chunk whose value is ``text``."""
    return text + zlib.crc32(_PNG_CHUNK_PREFIX + text).to_bytes(4)


def _has_valid_signature(path: Path) -> bool:
    """Return whether ``path`` is a file whose signature matches its content."""
    if not path.is_file() or path.stat().st_size >= _MAX_SIGNED_FILE_BYTES:
        return False
    content = path.read_bytes()
    signature = _SIGNATURE_PATTERN.search(content)
    return signature is not None and signature["digest"] == _compute_digest(content)


def _check_path_is_replaceable(path: Path) -> None:
    """Raise StoreError if ``path`` exists and has no valid signature."""
    if os.path.lexists(path) and not _has_valid_signature(path):
        raise StoreError(f"{path} exists, and polyland did not write it as it is now. Choose another file.")


def _write_signed_file(path: Path, content: bytes) -> None:
    """Sign ``content`` and write it to ``path`` atomically."""
    with create_staging_directory(path.parent) as staging_directory:
        staged_path = staging_directory / "output"
        staged_path.write_bytes(_sign_content(content))
        sync_to_disk(staged_path)
        staged_path.replace(path)
