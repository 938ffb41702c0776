"""What the numbers in a set of names mean.

Frames are the names that differ in one number. Whatever else varies must say what it is, by the word before it, as
in `ch2`, `z03` or `pos1`. If it does not, the names are refused rather than guessed at.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from natsort import natsort_key, natsorted

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.grid import Place

_TIME, _CHANNEL, _PLANE, _SERIES, _UNCLEAR = "t", "c", "z", "series", "?"
_MEANINGS = {
    word: meaning
    for meaning, words in {
        _TIME: "t tp time timepoint frame frames sk",
        _CHANNEL: "c ch chan channel w",
        _PLANE: "z zs plane slice",
        _SERIES: "s xy pos position well tile m f fov field site scene series stage",
    }.items()
    for word in words.split()
}
_DYES = r"dapi|hoechst|e?[bcgyr]fp|mcherry|tdtomato|cy\d|fitc|tritc|txred|bf|brightfield|phase|dic|red|green|blue"
_DAY, _TIME_OF_DAY = r"(?:19|20)\d\d[-_.y]?[01]\d[-_.m]?[0-3]\d", r"[0-2]\d[-_.:h]?[0-5]\d(?:[-_.:m]?[0-5]\d)?"
_DIGITS = r"\d{1,40}"
"""Room for any clock's count, and few enough that no sum overflows."""
_FIELDS = {
    "date": rf"(?<!\d){_DAY}(?:[-_ td]{{0,2}}({_TIME_OF_DAY}))?(?!\d)",
    "elapsed": rf"(?:{_DIGITS}d)?{_DIGITS}h{_DIGITS}m(?:{_DIGITS}s)?",
    "dye": rf"(?<![a-z])(?:w\d(?![tsz]\d)[a-z][^_]*|(?:{_DYES})(?![a-z]))",
    "well": r"(?<![a-z\d])(?-i:[A-P])\d\d?(?![a-z\d])",
    "decimal": rf"[-+]?{_DIGITS}(?:\.{_DIGITS})?",
    "whole": rf"[-+]?{_DIGITS}",
}
"""The parts of a name that can vary. Where two match, the earlier wins."""
_WORD_BEFORE = re.compile(r"([A-Z]?[a-z]+|[A-Z]+)[_ =]?$")
_MOST_CHANNELS = 8
_STRAY_SHARE = 0.1
"""Names of another form are strays, such as a background, if there is one or they are at most this share."""
_UNEVEN_DECIMALS = 4
"""If one step between decimals is this many times the usual one, the point only separates two numbers."""


class _Name(NamedTuple):
    text: str
    form: tuple[str, ...]
    """The text around the fields, with the kind of each field in between."""
    fields: list[str]


@dataclass
class _Column:
    """A field that varies, with its text and its value in each name."""

    at: int
    kind: str
    word: str
    texts: list[str]
    values: list[Any]
    meaning: str = _UNCLEAR

    @property
    def count(self) -> int:
        return len(set(self.values))

    def label(self, row: int) -> str:
        return self.word + self.texts[row].lstrip("-+")


@dataclass(frozen=True)
class Arrangement:
    """Names on axes of series, time, channel and plane."""

    names: dict[Place, str]
    channels: tuple[str, ...] = ()
    strays: tuple[str, ...] = ()
    """Names that fit no sequence."""
    says_time: bool = False
    """Whether a word or a date says that the frames' number is time."""
    seconds: dict[str, float] = field(default_factory=dict)
    """The time in each name, if they hold dates or elapsed times."""
    notes: tuple[str, ...] = ()


def arrange(names: Sequence[str], where: str) -> Arrangement:
    """Find the frames, channels, planes and series among file names, with their suffixes, in the folder `where`."""
    parsed, strays = _largest_family(_parse(names, "decimal"), where)
    columns = _columns(parsed)
    if not all(map(_is_one_number, columns)):
        parsed, strays = _largest_family(_parse(names, "whole"), where)
        columns = _columns(parsed)
    columns = _without_repeats(columns)
    time, says_time = _time_column(columns, parsed, where)
    channel, plane = (next((one for one in columns if one.meaning == kind), None) for kind in (_CHANNEL, _PLANE))
    positions = [column for column in columns if column.meaning == _SERIES]
    series = [" ".join(column.label(row) for column in positions) for row in range(len(parsed))]
    cs, zs = (_ranks(column.values) if column else [0] * len(parsed) for column in (channel, plane))
    ts = _frame_numbers(time, list(zip(series, cs, zs, strict=True))) if time else [0] * len(parsed)
    placed: dict[Place, str] = {}
    for row in natsorted(range(len(parsed)), key=series.__getitem__):
        name = parsed[row].text
        if (other := placed.setdefault(Place(series[row], ts[row], cs[row], zs[row]), name)) != name:
            raise _unclear(where, f"{other} and {name} would be the same frame", parsed[row], time, parsed)
    labels = {c: channel.label(row) for row, c in enumerate(cs)} if channel else {}
    stamps = map(_seconds, time.texts) if time and time.kind in ("date", "elapsed") else ()
    seconds = {name.text: stamp for name, stamp in zip(parsed, stamps, strict=False) if stamp is not None}
    notes = []
    if time and not says_time and _may_count_samples(time, len(columns) > 1):
        notes.append(f"“{time.label(0)}” to “{time.label(-1)}” in {where} are taken for frames; check that they are.")
    return Arrangement(placed, tuple(labels[c] for c in sorted(labels)), strays, says_time, seconds, tuple(notes))


def _may_count_samples(column: _Column, among_others: bool) -> bool:
    """Short numbers, as in "B02" or "cell3_ch1", are how people count wells and samples. NIS writes NAME + "t01"."""
    short = all(len(text) <= 2 for text in column.texts) and not column.word.endswith("t")
    return short and bool(re.fullmatch("[A-P]", column.word) or (among_others and column.word))


def _parse(names: Sequence[str], number: str) -> list[_Name]:
    # "B02" is a well only beside other rows: alone, it may as well be a channel, a field or a frame.
    wells = [re.search(_FIELDS["well"], name, re.IGNORECASE) for name in names]
    rows = Counter(well[0][0] for well in wells if well)
    has_wells = sum(count > 1 for count in rows.values()) > 1
    kinds = [*["date"] * _has_dates(names), "elapsed", "dye", *["well"] * has_wells, number]
    pattern = re.compile("|".join(f"(?P<{kind}>{_FIELDS[kind]})" for kind in kinds), re.IGNORECASE)
    parsed = []
    for name in names:
        stem, form, fields, end = name.rpartition(".")[0] or name, [], [], 0
        for match in pattern.finditer(stem):
            form += [stem[end : match.start()], str(match.lastgroup)]
            fields.append(match[0])
            end = match.end()
        parsed.append(_Name(name, (*form, stem[end:]), fields))
    return parsed


def _has_dates(names: Sequence[str]) -> bool:
    """A counter can look like a date, or like the time after one, but it starts at 0 or 1 and does not stop at 59."""
    found = [match for name in names if (match := re.search(_FIELDS["date"], name, re.IGNORECASE))]
    if len({len(match[0]) for match in found}) != 1 or (found[0][0].isdecimal() and not found[0][1]):
        return False
    times = sorted({int(match[1]) for match in found if (match[1] or "").isdecimal()})
    return times[:2] not in ([0, 1], [1, 2])


def _largest_family(parsed: list[_Name], where: str) -> tuple[list[_Name], tuple[str, ...]]:
    """The names of the commonest form, and the strays."""
    families: dict[tuple[str, ...], list[_Name]] = {}
    for name in parsed:
        families.setdefault(tuple(map(str.lower, name.form)), []).append(name)
    main, *others = sorted(families.values(), key=len, reverse=True)
    strays = tuple(name.text for family in others for name in family)
    if others and (len(others[0]) > max(1, _STRAY_SHARE * len(main)) or len(strays) >= len(main)):
        counter = max(_columns(main), key=lambda column: column.count, default=None)
        reason = f"{main[0].text} and {others[0][0].text} differ in more than a number"
        raise _unclear(where, reason, main[0], counter, parsed)
    return main, strays


def _columns(parsed: list[_Name]) -> list[_Column]:
    columns, form = [], parsed[0].form
    for at, fields in enumerate(zip(*(name.fields for name in parsed), strict=True)):
        texts, kind = list(fields), form[2 * at + 1]
        values: list[Any]
        word = ""
        if kind in ("decimal", "whole"):
            signed = len({text[0] == "-" for text in texts}) > 1  # a dash in every name is only a dash
            values = [float(text) if "." in text else int(text) for text in texts]
            values = values if signed else [abs(value) for value in values]
            word = found[1] if (found := _WORD_BEFORE.search(form[2 * at])) else ""
        else:
            values = [natsort_key(text.lower()) for text in texts]
        column = _Column(at, kind, word, texts, values)
        if column.count > 1 or len(set(texts)) > 1:
            column.meaning = _meaning(column, form[2 * at - 2] if at else "")
            columns.append(column)
    return columns


def _meaning(column: _Column, previous_text: str) -> str:
    if column.kind not in ("decimal", "whole"):
        return {"dye": _CHANNEL, "well": _SERIES}.get(column.kind, _TIME)
    word = column.word.lower()
    if word == "r" or (word == "c" and re.search(r"(?<![a-z])r$", previous_text)):  # a plate's row and column
        return _SERIES
    if word in ("c", "w"):  # also a well or a camera, so the numbers must look like channels or wavelengths
        counted = min(column.values) <= 1 and max(column.values) <= _MOST_CHANNELS and len(column.texts[0]) <= 3
        wavelengths = all(300 < value < 900 for value in column.values)
        return _CHANNEL if (counted or wavelengths) and column.count <= _MOST_CHANNELS else _UNCLEAR
    return _MEANINGS.get(word, _UNCLEAR)


def _is_one_number(column: _Column) -> bool:
    if column.kind != "decimal" or not any("." in text for text in column.texts):
        return True
    steps = np.diff(sorted(set(column.values)))
    return column.count == len(set(column.texts)) and steps.max() <= _UNEVEN_DECIMALS * np.median(steps)


def _without_repeats(columns: list[_Column]) -> list[_Column]:
    """Of fields that always change together, such as a frame's number and its time, the clearest one."""
    order = [_SERIES, _TIME, _CHANNEL, _PLANE, _UNCLEAR]
    kept: list[_Column] = []
    for column in sorted(columns, key=lambda one: (order.index(one.meaning), one.kind == "date", one.kind != "dye")):
        pairs = (len(set(zip(column.values, other.values, strict=True))) for other in kept)
        if not any(count == column.count == other.count for count, other in zip(pairs, kept, strict=True)):
            kept.append(column)
    return sorted(kept, key=lambda column: column.at)


def _time_column(columns: list[_Column], parsed: list[_Name], where: str) -> tuple[_Column | None, bool]:
    """The frames' number, and whether its name says so. Every other column is left with a clear meaning."""
    if len(columns) == 1 and columns[0].meaning == _SERIES and columns[0].word.lower() in ("f", "s", "m"):
        columns[0].meaning = _UNCLEAR  # alone, these are as likely to stand for a frame, a shot or a movie
    stated, unclear = ([one for one in columns if one.meaning == kind] for kind in (_TIME, _UNCLEAR))
    if len(stated) + len(unclear) == 2 and stated and stated[0].kind == "date":
        date, rest = stated[0], (stated[1:] + unclear)[0]
        if 2 * rest.count > len(parsed):  # milliseconds or a counter: a position's number would come round again
            rest.values, rest.meaning = list(zip(date.values, rest.values, strict=True)), _TIME
            return rest, True
    time = max(stated or unclear, key=lambda column: (column.count, column.at), default=None)
    for column in columns:
        alike = sum(other.meaning == column.meaning for other in columns)
        if column is not time and (column.meaning in (_TIME, _UNCLEAR) or (alike > 1 and column.meaning != _SERIES)):
            other = next((row for row, value in enumerate(column.values) if value != column.values[0]), 0)
            reason = f"besides the frame's number, “{column.label(0)}” changes to “{column.label(other)}”"
            raise _unclear(where, f"{reason} ({parsed[0].text}, {parsed[other].text})", parsed[0], time, parsed)
    return time, bool(stated)


def _ranks(values: list[Any]) -> list[int]:
    rank = {value: number for number, value in enumerate(sorted(set(values)))}
    return [rank[value] for value in values]


def _frame_numbers(time: _Column, runs: list[tuple[str, int, int]]) -> list[int]:
    """The numbers themselves if they count frames, so that one that is missing is a gap, and otherwise their order."""
    ranks = _ranks(time.values)
    pictures_a_frame = len({run[1:] for run in runs})
    if pictures_a_frame > 1 and 2 * time.count > len(runs) * 3 // 2:  # every picture has a number or time of its own
        seen: Counter[tuple[str, int, int]] = Counter()
        for row in np.argsort(ranks).tolist():
            ranks[row] = seen[runs[row]]
            seen[runs[row]] += 1
        return ranks
    if not all(isinstance(value, int) for value in time.values):
        return ranks
    jumps = [(a, b) for a, b in pairwise(sorted(set(time.values))) if b - a > 1]
    # The next hour follows minute 59, and the next month its last day.
    is_clock = all(
        (a % 100, b % 100) == (59, 0) or (a > 10**5 and 28 <= a % 100 <= 31 and b % 100 == 1) for a, b in jumps
    )
    return ranks if 2 * len(jumps) >= time.count - 1 or (jumps and is_clock) else time.values


def _seconds(text: str) -> float | None:
    if elapsed := re.fullmatch(r"(?:(\d+)d)?(\d+)h(\d+)m(?:(\d+)s)?", text, re.IGNORECASE):
        return float(np.dot([int(part or 0) for part in elapsed.groups()], (86400, 3600, 60, 1)))
    try:
        moment = datetime.strptime(re.sub(r"\D", "", text).ljust(14, "0"), "%Y%m%d%H%M%S")
    except ValueError:
        return None
    return (moment - datetime(1970, 1, 1)).total_seconds()


def _unclear(where: str, reason: str, example: _Name, time: _Column | None, parsed: list[_Name]) -> SpacetimeError:
    """The refusal, with the pattern that picks the sequence of `example` and nothing else."""
    advice = "If they are all frames, in the order of their names, set time_axis to “files”."
    if time is not None:
        parts = [example.fields[i // 2] if i % 2 else text for i, text in enumerate(example.form)]
        before, after = "".join(parts[: 2 * time.at + 1]), example.text[len("".join(parts[: 2 * time.at + 2])) :]
        before += "-" * all(text[0] == "-" for text in time.texts)
        patterns = [before + wildcard + after for wildcard in ("*", "*[0-9]", "[0-9]*[0-9]")]
        own = {name.text for name in parsed if name.form == example.form}
        clean = (one for one in patterns if all(n.text in own or not fnmatchcase(n.text, one) for n in parsed))
        advice = f"Open one sequence by a pattern, such as “{where}/{next(clean, patterns[0])}”. {advice}"
    return SpacetimeError(f"It is not clear which pictures in {where} are one clip: {reason}. {advice}")
