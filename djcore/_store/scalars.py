"""Single values that JSON has no word for: dates, exact numbers and random seeds."""

from __future__ import annotations

import datetime as dt
import functools
import re
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from .._lazy import pd
from .fields import Fields, Tag, Unstorable

UNITS = ("s", "ms", "us", "ns")
# Each bit generator, and the end of its buffer. NumPy does not check a position in that.
_BITS = {"MT19937": 624, "Philox": 4, "PCG64": 0, "PCG64DXSM": 0, "SFC64": 0}
_zone_names = functools.cache(zoneinfo.available_timezones)


def write_zone(zone: Any) -> str | float | None:
    """A name in the IANA database, or seconds ahead of UTC."""
    if zone is None:
        return None
    if isinstance(name := getattr(zone, "key", None) or getattr(zone, "zone", None), str):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise Unstorable(f"the time zone {zone!r:.60}, which has no IANA name")
    return float(offset.total_seconds())


def read_zone(fields: Fields) -> dt.tzinfo | None:
    zone = fields.get("zone", str | float | None)
    if not isinstance(zone, str):
        return None if zone is None else dt.timezone(dt.timedelta(seconds=zone))
    # ZoneInfo would make a path, or the name of a module, of any string.
    fields.require(zone in _zone_names(), "zone", "is not in this machine's time zone database")
    return zoneinfo.ZoneInfo(zone)


def _write_clock(value: dt.datetime | dt.time) -> dict[str, Any]:
    local = value.replace(tzinfo=None).isoformat()
    return {"value": local, "zone": write_zone(value.tzinfo), "fold": value.fold}


def _read_clock(kind: Any, fields: Fields) -> Any:
    local = kind.fromisoformat(fields.get("value", str))
    return local.replace(tzinfo=read_zone(fields), fold=fields.count("fold", 0, 1))


def _write_ticks(value: Any) -> dict[str, Any]:
    return {"ticks": int(value.asm8.view("i8")), "unit": value.unit}


def _read_ticks(kind: Any, fields: Fields) -> Any:
    return kind(fields.get("ticks", int), fields.choice("unit", UNITS))


def _read_timestamp(fields: Fields) -> Any:
    moment, zone = pd.Timestamp(_read_ticks(np.datetime64, fields)), read_zone(fields)
    return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)


def read_frequency(fields: Fields) -> str:
    frequency = fields.get("frequency", str)
    fields.require(re.fullmatch(r"\d{0,9}[A-Za-z]{1,3}(-[A-Z]{3})?", frequency), "frequency")
    return str(frequency)


def _checked_bits(state: dict[str, Any]) -> dict[str, Any]:
    if state["bit_generator"] not in _BITS:
        raise Unstorable(f"the bit generator {state['bit_generator']}")
    return {"state": state}


def _read_bits(fields: Fields) -> tuple[Any, dict[str, Any]]:
    state = fields.get("state", dict)
    name = state["bit_generator"]
    fields.require(name in _BITS, "state")
    positions = state["state"].get("pos", 0), state.get("buffer_pos", 0)
    fields.require(all(type(at) is int and 0 <= at <= _BITS[name] for at in positions), "state")
    return getattr(np.random, name)(0), state


def _read_generator(fields: Fields) -> np.random.Generator:
    bits, state = _read_bits(fields)
    bits.state = state
    return np.random.Generator(bits)


def _read_random_state(fields: Fields) -> np.random.RandomState:
    bits, state = _read_bits(fields)
    (result := np.random.RandomState(bits)).set_state(state)
    return result


def _as_text(name: str, kind: type, write: Any, read: Any) -> Tag:
    return Tag(name, kind, lambda v: {"value": write(v)}, lambda f: read(f.get("value", str)))


def _of_parts(name: str, kind: type, *parts: str, types: Any = int) -> Tag:
    return Tag(
        name,
        kind,
        lambda value: {part: getattr(value, part) for part in parts},
        lambda fields: kind(*(fields.get(part, types) for part in parts)),
    )


TAGS = [
    _as_text("float", float, repr, float),
    _as_text("bytes", bytes, bytes.hex, bytes.fromhex),
    _as_text("decimal", Decimal, str, Decimal),
    _as_text("uuid", uuid.UUID, str, uuid.UUID),
    _as_text("date", dt.date, dt.date.isoformat, dt.date.fromisoformat),
    _of_parts("fraction", Fraction, "numerator", "denominator"),
    _of_parts("duration", dt.timedelta, "days", "seconds", "microseconds"),
    _of_parts("range", range, "start", "stop", "step"),
    _of_parts("slice", slice, "start", "stop", "step", types=object),
    _of_parts("interval", pd.Interval, "left", "right", "closed", types=object),
    Tag("datetime", dt.datetime, _write_clock, functools.partial(_read_clock, dt.datetime)),
    Tag("time", dt.time, _write_clock, functools.partial(_read_clock, dt.time)),
    Tag(
        "timestamp",
        pd.Timestamp,
        lambda value: {**_write_ticks(value), "zone": write_zone(value.tzinfo)},
        _read_timestamp,
    ),
    Tag(
        "timespan",
        pd.Timedelta,
        _write_ticks,
        lambda fields: pd.Timedelta(_read_ticks(np.timedelta64, fields)),
    ),
    Tag(
        "period",
        pd.Period,
        lambda value: {"ordinal": value.ordinal, "frequency": value.freqstr},
        lambda fields: pd.Period(ordinal=fields.get("ordinal", int), freq=read_frequency(fields)),
    ),
    Tag("missing", type(pd.NA), lambda _: {}, lambda _: pd.NA),
    Tag("missing_time", type(pd.NaT), lambda _: {}, lambda _: pd.NaT),
    Tag(
        "generator",
        np.random.Generator,
        lambda value: _checked_bits(value.bit_generator.state),
        _read_generator,
    ),
    Tag(
        "random_state",
        np.random.RandomState,
        lambda value: _checked_bits(value.get_state(legacy=False)),
        _read_random_state,
    ),
]
