"""The keys of the JSON reference. The harness holds every result in a test to them."""

import re
from functools import cache
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/json.md"

USERS_KEYS = ("labels", "settings")  # whose own keys the user chooses


def quoted(text):
    return set(re.findall(r"`(\w+)(?:\[\])?`", text))


@cache
def sections():
    """The text of each, by its anchor."""
    parts = re.split(r"^## (.*)$", PAGE.read_text(), flags=re.MULTILINE)[1:]
    anchors = (heading.replace("`", "").replace(" ", "-").lower() for heading in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


@cache
def listed(anchor):
    """A section's keys, with those of the sections that it links to."""
    text = sections()[anchor]
    return quoted(text).union(*map(listed, re.findall(r"\]\(#(.+?)\)", text)))


def keys_of(value):
    if isinstance(value, list):
        return set().union(*map(keys_of, value))
    if isinstance(value, dict):
        return set(value).union(*(keys_of(value[key]) for key in value if key not in USERS_KEYS))
    return set()


def unlisted(result):
    """The keys that are missing from the section which fits a result best."""
    keys = keys_of(result) - listed("every-result")
    return min((keys - listed(anchor) for anchor in sections()), key=len)
