"""Single values that JSON has no type for: dates, exact numbers and random seeds."""

import datetime as dt
import functools
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from .._fields import Fields, UnstorableError
from .tags import Tag, tag_of_parts, tag_of_text

# Each bit generator, and the end of its buffer. NumPy does not check a position in that.
_BUFFER_ENDS = {"MT19937": 624, "Philox": 4, "PCG64": 0, "PCG64DXSM": 0, "SFC64": 0}
_zone_names = functools.cache(zoneinfo.available_timezones)


def write_zone(zone: Any) -> str | float | None:
    """A name in the IANA database, or seconds ahead of UTC."""
    if zone is None:
        return None
    if isinstance(name := getattr(zone, "key", None) or getattr(zone, "zone", None), str):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise UnstorableError(f"the time zone {zone!r:.60}, which has no IANA name")
    return float(offset.total_seconds())


def read_zone(fields: Fields) -> dt.tzinfo | None:
    zone = fields.get("zone", str | float | None)
    if not isinstance(zone, str):
        return None if zone is None else dt.timezone(dt.timedelta(seconds=zone))
    # ZoneInfo would make a path, or the name of a module, of any string.
    fields.require(zone in _zone_names(), "zone", "is not in this machine's time zone database")
    return zoneinfo.ZoneInfo(zone)


def _write_time(value: dt.datetime | dt.time) -> dict[str, Any]:
    local = value.replace(tzinfo=None).isoformat()
    return {"value": local, "zone": write_zone(value.tzinfo), "fold": value.fold}


def _read_time(kind: Any, fields: Fields) -> Any:
    local = kind.fromisoformat(fields.get("value", str))
    return local.replace(tzinfo=read_zone(fields), fold=fields.count("fold", 0, 1))


def _write_bit_generator(state: dict[str, Any]) -> dict[str, Any]:
    if state["bit_generator"] not in _BUFFER_ENDS:
        raise UnstorableError(f"the bit generator {state['bit_generator']}")
    return {"state": state}


def _read_bit_generator(fields: Fields) -> tuple[Any, dict[str, Any]]:
    state = fields.get("state", dict)
    name = state["bit_generator"]
    fields.require(name in _BUFFER_ENDS, "state")
    positions = state["state"].get("pos", 0), state.get("buffer_pos", 0)
    fields.require(
        all(type(at) is int and 0 <= at <= _BUFFER_ENDS[name] for at in positions), "state"
    )
    return getattr(np.random, name)(0), state


def _read_generator(fields: Fields) -> np.random.Generator:
    bits, state = _read_bit_generator(fields)
    bits.state = state
    return np.random.Generator(bits)


def _read_random_state(fields: Fields) -> np.random.RandomState:
    bits, state = _read_bit_generator(fields)
    (result := np.random.RandomState(bits)).set_state(state)
    return result


TAGS = [
    tag_of_text("bytes", bytes, bytes.hex, bytes.fromhex),
    tag_of_text("decimal", Decimal, str, Decimal),
    tag_of_text("uuid", uuid.UUID, str, uuid.UUID),
    tag_of_text("date", dt.date, dt.date.isoformat, dt.date.fromisoformat),
    tag_of_parts("fraction", Fraction, "numerator", "denominator"),
    tag_of_parts("duration", dt.timedelta, "days", "seconds", "microseconds"),
    tag_of_parts("range", range, "start", "stop", "step"),
    tag_of_parts("slice", slice, "start", "stop", "step", types=object),
    Tag("datetime", dt.datetime, _write_time, functools.partial(_read_time, dt.datetime)),
    Tag("time", dt.time, _write_time, functools.partial(_read_time, dt.time)),
    Tag(
        "generator",
        np.random.Generator,
        lambda value: _write_bit_generator(value.bit_generator.state),
        _read_generator,
    ),
    Tag(
        "random_state",
        np.random.RandomState,
        lambda value: _write_bit_generator(value.get_state(legacy=False)),
        _read_random_state,
    ),
]
