"""The pages under test, and how to read their compressed data."""

import base64
import gzip
import json
import re

HOSTILE_TEXT = "</script><img src=x onerror=alert(1)>"
HOSTILE_NAME = "<img src=x onerror=alert(1)> it's $^$ {{ 1 }} $row_limit"
"""A landscape name with HTML, SQL, mathtext and Jinja syntax."""
PAGE_PATTERNS = {
    "needle": "needle",
    "rugged": HOSTILE_NAME,
    "summit": "summit",
    "lattice": "lattice",
    "sampled": "sampled",
    "sweep": "sweep-*",
}


def read_payload(path):
    """Return the data that a page's scripts expand."""
    (encoded_payload,) = re.findall(r'id="payload">([^<]*)<', path.read_text())
    return json.loads(gzip.decompress(base64.b64decode(encoded_payload)))
