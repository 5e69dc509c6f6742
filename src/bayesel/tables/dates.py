"""Recognises dates and times, without reading them: 01/02/2024 has two meanings."""

import re

_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|o?ber)?\.?"
_DAY, _YEAR, _GAP = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:\d\d){1,2}", r"[-/., ]{0,2}"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rf"[0-3]?\d[-/.] ?[0-3]?\d[-/.] ?{_YEAR}",
    r"(?:1[89]|20)\d\d[-/m](?:0?[1-9]|1[0-2])",
    r"(?:0?[1-9]|1[0-2])/(?:1[89]|20)\d\d",
    rf"(?:{_YEAR}{_GAP})?{_MONTH}{_GAP}{_DAY}(?:{_GAP}{_YEAR})?",
    rf"(?:{_DAY}{_GAP})?{_MONTH}{_GAP}{_YEAR}",
    rf"{_DAY}{_GAP}{_MONTH}",
)
_TIME = r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d:?\d\d)?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_WRITTEN = re.compile(rf"(?:{_WEEKDAY})?(?:{'|'.join(_DATES)})(?:(?:t|,? ){_TIME})?|{_TIME}", re.IGNORECASE)


def looks_like_date(text: str) -> bool:
    """Say whether a person would read ``text`` as a date or a time. A month alone is a label."""
    return _WRITTEN.fullmatch(text) is not None
