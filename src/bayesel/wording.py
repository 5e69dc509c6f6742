"""Phrases that messages share."""

from collections.abc import Sequence


def listed(items: Sequence[str], most: int = 5) -> str:
    """Join the first few items, and count the rest."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    """Return, for example, "1 chain" or "4,000 draws"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
