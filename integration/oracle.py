"""What each built-in feature should give, by pandas, or by brute force where pandas has no equivalent."""

import operator
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

AGGREGATES_A = ["sum", "min", "max", "avg", "mean", "count", "std", "var", "median"]
AGGREGATES_B = [*AGGREGATES_A, "std_pop", "std_samp", "var_pop", "var_samp"]
AGGREGATES_C = [*AGGREGATES_B, "mode", "nunique", "first", "last"]

_AGGREGATE = f"({'|'.join(AGGREGATES_C)})"
_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
_MASKS = {
    "equal": lambda column, value=None: column.isna() if value is None else column == value,
    "greater_than": operator.gt,
    "greater_equal": operator.ge,
    "less_than": operator.lt,
    "less_equal": operator.le,
    "is_in": pd.Series.isin,
}
_FAMILIES = {}


def expected(table, name, options):
    """The column of a row-preserving feature, or of a chain of them."""
    if name in table.column_names:
        return table[name].combine_chunks()
    source, _, suffix = name.rpartition("__")
    if match := re.fullmatch(r"(\w+)_point", suffix):
        return _arithmetic(match[1], *(expected(table, part, options) for part in source.split("&")))
    for pattern, family in _FAMILIES.items():
        if match := re.fullmatch(pattern, suffix):
            arguments = [int(part) if part.isdigit() else part for part in match.groups()]
            return family(Input(table, expected(table, source, options), options), *arguments)
    raise KeyError(name)


def expected_reduced(table, names, options):
    """The table of `_agg` features, or of `resample` features that share a bucket."""
    keys = {key: table[key] for key in options.get("partition_by", [])}
    if match := re.search(r"__resample_(\d+_[a-z]+)_", names[0]):
        keys[options["time_column"]] = expected(table, f"{options['time_column']}__floor_{match[1]}", {})
    keyed = pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **keys})
    partitions = Input(keyed, keyed.column(0), {"partition_by": list(keys)}).partitions()
    result = {key: keyed[key].take([rows[0] for rows in partitions]) for key in keys}
    for name in names:
        source, aggregate = re.fullmatch(rf"(.+)__(?:resample_\d+_[a-z]+_)?{_AGGREGATE}(?:_agg)?", name).groups()
        x = Input(table, expected(table, source, options), options)
        values = [_aggregate(x.values[rows], aggregate) for rows in partitions]
        result[name] = _array(values, x.result_type(aggregate))
    return pa.table(result)


class Input:
    """A feature's input as a pandas Series, masked, with the partitions and order that the options give."""

    def __init__(self, table, column, options):
        self.table, self.type, self.options = table, column.type, options
        self.values = _series(column)
        mask = options.get("mask", [])
        for name, test, *value in [mask] if mask and isinstance(mask[0], str) else mask:
            self.values = self.values.where(_MASKS[test](self.column(name), *value))

    def column(self, name):
        return _series(self.table[name])

    @property
    def order(self):
        return self.column(self.options["order_by"])

    def partitions(self, order=None):
        """The row numbers of each partition, in key order with nulls last."""
        rows = self.values.index if order is None else order.sort_values(kind="stable").index
        keys = [self.column(key)[rows] for key in self.options.get("partition_by", [])]
        if not keys:
            return [rows]
        groups = keys[0].groupby(keys, dropna=False, sort=True).ngroup()
        return [members.index for _, members in groups.groupby(groups)]

    def each(self, compute, result_type, order=None):
        """Runs `compute` on each partition's values, and puts the results back in row order."""
        parts = [pd.Series(compute(self.values[rows]), index=rows, dtype=object) for rows in self.partitions(order)]
        return _array(pd.concat(parts).sort_index(), result_type)

    def result_type(self, aggregate):
        if aggregate in ("count", "nunique") or (aggregate == "sum" and pa.types.is_integer(self.type)):
            return pa.int64()
        return self.type if aggregate in ("min", "max", "mode", "first", "last") else pa.float64()


def _series(column):
    number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return (column.cast(pa.float64()) if number else column).to_pandas()


def _array(values, result_type):
    values = pd.Series(values, dtype=object)
    convert = int if pa.types.is_integer(result_type) else lambda value: value
    cells = [None if missing else convert(value) for value, missing in zip(values, values.isna(), strict=True)]
    return pa.array(cells, result_type)


def _family(pattern):
    return lambda function: _FAMILIES.setdefault(pattern, function)


def _statistic(values, aggregate):
    """Calls pandas' own method on a Series, or on a rolling or expanding window."""
    method, _, population = aggregate.partition("_")
    if method in ("std", "var"):
        return getattr(values, method)(ddof=0 if population == "pop" else 1)
    return getattr(values, "mean" if method == "avg" else method)()


def _aggregate(values, aggregate):
    values = values.dropna()
    if values.empty:
        return 0 if aggregate in ("count", "nunique") else None
    if aggregate in ("first", "last"):
        return values.iloc[0 if aggregate == "first" else -1]
    return values.mode().min() if aggregate == "mode" else _statistic(values, aggregate)


def _brute_force(values, starts, aggregate):
    """Aggregates the values from each row's start up to the row."""
    cells = values.astype(object).where(values.notna(), None).tolist()
    frames = ([cell for cell in cells[start : end + 1] if cell is not None] for end, start in enumerate(starts))
    if aggregate in ("count", "nunique"):
        return [len(frame if aggregate == "count" else set(frame)) for frame in frames]
    simple = {
        "mode": lambda frame: min(Counter(frame).items(), key=lambda item: (-item[1], item[0]))[0],
        "first": operator.itemgetter(0),
        "last": operator.itemgetter(-1),
        "min": min,
        "max": max,
        "sum": sum,
    }
    compute = simple.get(aggregate, lambda frame: _statistic(pd.Series(frame), aggregate))
    return [compute(frame) if frame else None for frame in frames]


def _frame(x, aggregate, window, starts):
    """`window` gives pandas' window over a partition, and `starts` the same frames for brute force."""

    def compute(values):
        if window is None or aggregate == "mode" or values.dtype != float:
            return _brute_force(values, starts(values), aggregate)
        if aggregate.startswith(("std", "var")) and values.notna().any():
            values = values - values.median()  # pandas' sliding variance is more exact near zero.
        result = _statistic(window(values), aggregate)
        return (result.fillna(0) if aggregate in ("count", "nunique") else result).to_numpy()

    return x.each(compute, x.result_type(aggregate), x.order)


@_family(rf"{_AGGREGATE}_(aggr|scalar|window)")
def _whole(x, aggregate, kind):
    if kind != "window":
        x.options = {}
    order = x.order if "order_by" in x.options else None
    return x.each(lambda values: [_aggregate(values, aggregate)] * len(values), x.result_type(aggregate), order)


@_family(r"p(\d+)_percentile")
def _percentile(x, percent):
    return x.each(lambda values: values.quantile(percent / 100), pa.float64())


@_family(rf"{_AGGREGATE}_rolling_(\d+)")
def _rolling(x, aggregate, n):
    return _frame(
        x, aggregate, lambda v: v.rolling(n, min_periods=1), lambda v: np.maximum(np.arange(len(v)) - n + 1, 0)
    )


@_family(rf"(?:cum|expanding_){_AGGREGATE}")
def _expanding(x, aggregate):
    return _frame(x, aggregate, pd.Series.expanding, lambda values: [0] * len(values))


@_family(rf"{_AGGREGATE}_(\d+)_([a-z]+)_window")
def _trailing(x, aggregate, n, unit):
    times, closed, calendar = x.order, x.options.get("closed", "right"), unit in ("month", "year")
    span = pd.DateOffset(**{f"{unit}s": n}) if calendar else pd.Timedelta(**{f"{unit}s": n})
    since = _from_wall(times.dt.tz_localize(None) - span, times) if calendar else times - span

    def starts(values):
        return times[values.index].searchsorted(since[values.index], side="left" if closed == "both" else "right")

    def window(values):
        return values.set_axis(times[values.index]).rolling(span, min_periods=1, closed=closed)

    return _frame(x, aggregate, None if calendar else window, starts)


def _arithmetic(name, left, right):
    a, b = _series(left), _series(right)
    whole = name != "divide" and pa.types.is_integer(left.type) and pa.types.is_integer(right.type)
    result = pa.array(_ARITHMETIC[name](a, b).to_numpy(), mask=(a.isna() | b.isna()).to_numpy())
    return result.cast(pa.int64()) if whole else result


@_family(r"(\w+)_constant")
def _constant(x, name):
    return _arithmetic(name, _array(x.values, x.type), pa.repeat(x.options["constant"], len(x.values)))


@_family(r"(year|month|day|hour|minute|second|quarter|dayofweek|is_weekend)")
def _date_part(x, part):
    days = {"dayofweek": x.values.dt.day_of_week, "is_weekend": x.values.dt.day_of_week // 5}
    return _array(days[part] if part in days else getattr(x.values.dt, part), pa.int64())


@_family(r"(upper|lower|trim|length|reverse)")
def _text(x, name):
    compute = {"upper": str.upper, "lower": str.lower, "trim": str.strip, "length": len, "reverse": lambda s: s[::-1]}
    return _array(x.values.map(compute[name], na_action="ignore"), pa.int64() if name == "length" else pa.string())


def _from_wall(wall, times):
    """Gives wall times the zone of `times`. One that occurs twice takes the row's own offset."""
    if times.dt.tz is None:
        return wall
    summer = np.array([not pd.isna(time) and bool(time.dst()) for time in times])
    return wall.dt.tz_localize(times.dt.tz, ambiguous=summer, nonexistent="shift_forward")


@_family(r"(floor|ceil|round)_(\d+)_([a-z]+)")
def _bucket(x, direction, n, unit):
    wall = x.values.dt.tz_localize(None)
    if period := {"week": "W-SUN", "month": "M", "year": "Y"}.get(unit):
        low, high = ((wall.dt.to_period(period) + step).dt.start_time for step in (0, 1))
    else:
        span = pd.Timedelta(**{f"{unit}s": n})
        low, high = wall.dt.floor(span), wall.dt.ceil(span)
    chosen = {"floor": low, "ceil": high, "round": high.where(wall - low >= high - wall, low)}[direction]
    return pa.array(_from_wall(chosen, x.values)).cast(x.type)


@_family(r"bin_(\d+)")
def _bin(x, n):
    low, high = x.values.min(), x.values.max()
    return _array(np.floor((x.values - low) / ((high - low) / n or 1)).clip(upper=n - 1), pa.int64())


@_family(r"qbin_(\d+)")
def _quantile_bin(x, n):
    return _array((x.values.rank(method="first") - 1) * n // x.values.count(), pa.int64())


@_family(r"(row_number|rank|dense_rank|percent_rank|ntile|top|bottom)_?(\d*)_ranked")
def _rank(x, kind, n):
    by = x.values.rank(method="dense")  # Numbers in the same order, whatever the type.

    def compute(values):
        method = {"rank": "min", "percent_rank": "min", "dense_rank": "dense"}.get(kind, "first")
        rank = by[values.index].rank(method=method, ascending=kind != "top", na_option="bottom")
        if kind == "percent_rank":
            return (rank - 1) / max(len(rank) - 1, 1)
        if kind == "ntile":
            return (rank - 1) * n // len(rank) + 1
        return rank <= n if kind in ("top", "bottom") else rank

    return x.each(
        compute, {"percent_rank": pa.float64(), "top": pa.bool_(), "bottom": pa.bool_()}.get(kind, pa.int64())
    )


@_family(r"(lag|lead|diff|pct_change)_(\d+)_offset")
def _offset(x, kind, n):
    compute, result_type = {
        "lag": (lambda v: v.shift(n), x.type),
        "lead": (lambda v: v.shift(-n), x.type),
        "diff": (lambda v: v.diff(n), x.result_type("sum")),
        "pct_change": (lambda v: v.diff(n) / v.shift(n).replace(0, np.nan), pa.float64()),
    }[kind]
    return x.each(compute, result_type, x.order)


@_family(r"(first|last)_value_offset")
def _edge_value(x, edge):
    return _whole(x, edge, "window")


@_family(r"ffill")
def _fill(x):
    return x.each(pd.Series.ffill, x.type, x.order)


@_family(r"ema_(\d+)")
def _ema(x, n):
    return x.each(lambda v: v.ewm(span=n, adjust=False, ignore_na=True).mean().where(v.notna()), pa.float64(), x.order)


@_family(r"sessionize_(\d+)_([a-z]+)")
def _sessions(x, n, unit):
    times = x.order if "order_by" in x.options else x.values
    starts = [~(times[rows].diff() <= pd.Timedelta(**{f"{unit}s": n})) for rows in x.partitions(times)]
    return _array(pd.concat(starts).cumsum().sort_index() - 1, pa.int64())
