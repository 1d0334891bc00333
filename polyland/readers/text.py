"""Decodes the text files that users supply."""

from polyland.errors import SettingError, format_option

_BYTE_ORDER_MARK = "\ufeff"


def decode_text(data: bytes, encoding: str | None) -> str:
    """Decode the content of a file, and drop its byte order mark.

    Args:
        data: The content of the file.
        encoding: The name of a text encoding. None means UTF-8.

    Raises:
        SettingError: ``encoding`` is unknown, or ``data`` is not valid in it.
    """
    encoding = encoding or "utf-8"
    try:
        text = data.decode(encoding)
    except LookupError, TypeError:
        raise SettingError(f"{format_option('encoding', encoding)} names no text encoding.", "encoding") from None
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        invalid_byte = data[error.start]
        examples = f"{format_option('encoding', 'cp1252')} or {format_option('encoding', 'utf-16')}"
        raise SettingError(
            f"Line {line_number} has the byte 0x{invalid_byte:02x}, which is not valid {encoding}. Correct it, or "
            f"give the file's encoding, such as {examples}.",
            "encoding",
        ) from None
    return text.removeprefix(_BYTE_ORDER_MARK)
