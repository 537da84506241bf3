"""Sizes and times as people read them."""

from datetime import UTC, datetime

_DAY = 86_400
_PERIODS = {
    "year": 365 * _DAY,
    "month": 30 * _DAY,
    "week": 7 * _DAY,
    "day": _DAY,
    "hour": 3600,
    "minute": 60,
    "second": 1,
}


def size(count: float) -> str:
    """Bytes in base 1000, with one decimal below 10."""
    for unit in ("B", "KB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.1f} {unit}" if unit != "B" and count < 9.95 else f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} TB" if count < 9.95 else f"{count:.0f} TB"


def duration(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e9:.2f} s" if nanoseconds >= 1e9 else f"{nanoseconds / 1e6:.1f} ms"


def ago(instant: str, now: datetime | None = None) -> str:
    return f"{_period(-_seconds_until(instant, now))} ago"


def until(instant: str | None, now: datetime | None = None) -> str:
    if instant is None:
        return "Forever"
    seconds = _seconds_until(instant, now)
    return f"{_period(seconds)} from now" if seconds >= 1 else "Now"


def _seconds_until(instant: str, now: datetime | None) -> float:
    return (datetime.fromisoformat(instant) - (now or datetime.now(UTC))).total_seconds()


def _period(seconds: float) -> str:
    for unit, length in _PERIODS.items():
        if (count := int(seconds // length)) >= 1:
            return f"{count} {unit}{'s' if count > 1 else ''}"
    return "Less than a second"
