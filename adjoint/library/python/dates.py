"""The Gregorian calendar, for dates that are held as their ordinals.

Both conversions count from 1 March of the year 0, so that a leap day is the last of its year, and the months from March
on have 153 days in every five.
"""

from __future__ import annotations

# The days from there to the ordinal 0, and those of 400 years.
_OFFSET, _CYCLE = 305, 146_097


def parts(ordinal: int) -> tuple[int, int, int]:
    """The year, the month and the day."""
    century, rest = divmod(4 * (ordinal + _OFFSET) + 3, _CYCLE)
    year, rest = divmod(rest | 3, 1461)
    month, rest = divmod(5 * (rest // 4) + 2, 153)
    is_next_year = month // 10
    return 100 * century + year + is_next_year, month + 3 - 12 * is_next_year, rest // 5 + 1


def _before(year: int, month: int) -> int:
    """The ordinal of the day before a month, which may be the thirteenth."""
    year, month = divmod(12 * year + month - 3, 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _OFFSET - 1


def ordinal(year: int, month: int, day: int) -> int:
    """0 if there is no such date."""
    if 1 <= year <= 9999 and 1 <= month <= 12:
        found = _before(year, month) + day
        if day >= 1 and found <= _before(year, month + 1):
            return found
    return 0
