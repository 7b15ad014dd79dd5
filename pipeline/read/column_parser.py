"""Parse a batch's text columns into the types of `row_columns`. A bad value becomes NULL, for validation to find."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import polars as pl

from equita.pipeline.read.amounts import AmountParser
from equita.pipeline.read.bands import BandCutter
from equita.pipeline.read.cells import WEIGHT, RawBatch, RawColumn, number_as_text
from equita.pipeline.read.column_mapping import answer_words, log_settings, own_blanks, source_columns, thresholds
from equita.pipeline.read.corruption_checks import check_accents, check_ids
from equita.pipeline.read.dates import DateParser
from equita.pipeline.read.derived import Deriver
from equita.pipeline.read.header import column_key
from equita.pipeline.read.number_check import unit_warnings
from equita.pipeline.read.number_columns import number_columns
from equita.pipeline.read.numbers import NumberKind, NumberParser
from equita.pipeline.read.stages import undecided_flag, with_stages_settled
from equita.pipeline.read.text_values import (
    ERROR_MARK,
    answers,
    by_distinct,
    cleaned,
    coded_numbers,
    is_listed,
    joined_id,
    merged,
)
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.decision import Answers
from equita.schemas.row_checks import UNDECIDED_FLAG, filled_flag
from equita.schemas.rows import FileKind, attribute_fields, id_columns
from equita.schemas.settings import Settings
from equita.schemas.spec import feature_column, stage_column, words_column
from equita.schemas.text import fold

_ANSWER_FIELDS = ("selected", "recommended", "stage_", "outcome", "explored", "reported")
_LABEL_FIELDS = ("attribute", "segment", "breakdown", *_ANSWER_FIELDS)
_NAME_FIELDS = ("attribute", "birth", "segment", "breakdown", "model_version", "person")
_COUNT_FIELDS = ("n", "n_selected")
_SCORE_FIELDS = ("score", "shadow")


class ColumnParser:
    """Parses the batches of one source. `rescan` reads it again, for an ambiguous number that needs its column."""

    def __init__(self, settings: Settings, kind: FileKind, rescan: Callable[[], Iterator[RawBatch]]) -> None:
        columns, names = source_columns(settings, kind), attribute_fields(settings, kind)
        self._settings, self._kind, self._columns, self._rescan = settings, kind, columns, rescan
        self._id_columns, self._encoding = id_columns(settings, kind), log_settings(settings, kind).encoding
        self._attributes = {field: settings.attributes[name] for field, name in names.items()}
        self._derived = {field: Deriver(names[field], settings) for field in names if self._attributes[field].derive}
        self._dates = {
            field: DateParser(columns[field], settings.system.timezone, settings.log.time_format)
            for field in ("decided_on", "outcome_on")
            if field in columns
        }
        self._checked = {column.field: column for column in number_columns(settings) if column.field in columns}
        self._bands = {
            f: BandCutter(column, self._attributes[f]) for f, column in self._checked.items() if column.edges
        }
        self._blanks = own_blanks(settings, kind)
        self._words, self._other_words = answer_words(settings), _other_words(settings)
        self._number_parsers: dict[str, NumberParser] = {}
        self._amounts = {
            field: AmountParser(column, self._numbers(field, "quantity"))
            for field, column in self._checked.items()
            if column.is_amount
        }
        self._parsers = {field: self._parser(field) for field in columns}
        self._blanked_answers: Counter[str] = Counter()

    def parse(self, cells: RawBatch) -> pl.DataFrame:
        """Return each field's typed column and, beside it, its `filled_flag`."""
        columns = chain.from_iterable(self.parse_field(field, cells) for field in self._columns)
        values = cells.frame.select("row", "malformed", "differs").with_columns(columns)
        if "explored" in self._columns:
            values = values.with_columns(
                pl.col("explored").fill_null(pl.when(~pl.col(filled_flag("explored"))).then(False))
            )
        return self._with_decision(values) if self._kind == "decisions" else values

    def observe_accepted(self, rows: pl.DataFrame, cells: RawBatch) -> None:
        """Take note of the rows of `cells` that passed validation."""
        for amounts in self._amounts.values():
            amounts.observe(rows, cells)

    def _with_decision(self, values: pl.DataFrame) -> pl.DataFrame:
        """Add the yeses and noes that follow from other columns: the score, a count, or the stages."""
        settings, score, cuts = self._settings, self._settings.score, thresholds(self._settings)
        for field, threshold in cuts.items():
            passes = (
                pl.col("score") >= threshold if score and score.higher_means == "yes" else pl.col("score") <= threshold
            )
            by_lottery = field == "selected" and "explored" in values
            values = values.with_columns((passes | pl.col("explored") if by_lottery else passes).alias(field))
        if "selected" in cuts and score and score.missing:
            values = values.with_columns(pl.col(_coded_flag("score")).alias(UNDECIDED_FLAG))
        if "n_selected" in self._columns:
            values = values.with_columns(selected=pl.col("n_selected") > 0)
        if settings.stages:
            values = with_stages_settled(values, len(settings.stages), "selected" in cuts)
        return values if settings.has_decision else values.with_columns(selected=False)

    def parse_field(self, field: str, cells: RawBatch) -> list[pl.Series]:
        """Return the field's typed column, and then its flags."""
        if field == "id" and len(self._id_columns) > 1:
            ids = self._composite_id(cells)
            return [ids.alias(field), ids.is_not_null().alias(filled_flag(field))]
        written = cells.column(column_key(self._columns[field]))
        is_counted = WEIGHT in cells.frame  # in its source, so that a cell's number only stands for those of its rows
        written, places = (written, None) if is_counted else written.distinct()

        def by_row(values: pl.Series) -> pl.Series:
            return values if places is None else values.gather(places)

        self._check_corruption(field, written)
        column, flags = self._cleaned(field, written), []
        if field in self._other_words:
            flag, words = self._other_words[field]
            is_other = is_listed(cleaned(written.text, ()), words, self._settings.log.missing)
            column = replace(column, text=column.text.set(is_other, None))
            flags.append(by_row(is_other).fill_null("" in words).alias(flag))
        if (
            field.startswith((*_ANSWER_FIELDS, "n_selected"))
            and field not in self._dates
            and self._settings.log.missing
        ):
            is_blanked = by_row(self._is_blanked_answer(field, written, column))
            self._blanked_answers[field] += int(cells.weights.filter(is_blanked).sum())
        value, is_filled = self._parsers[field](column), column.text.is_not_null()
        if field in self._number_parsers and (codes := self._blanks.get(field)):
            is_code = is_listed(cleaned(written.text, ()), codes)
            if not is_counted:
                is_code |= value.is_in(list(coded_numbers(codes))).fill_null(False)
            value, is_filled = value.set(is_code, None), is_filled & ~is_code
            flags.append(by_row(is_code).fill_null(False).alias(_coded_flag(field)))
        if field.startswith("factor_"):
            rest = column.text.set(value.is_not_null(), None)
            rest = by_row(rest) if rest.count() else pl.Series(dtype=pl.String).clear(cells.frame.height)
            flags.append(rest.alias(words_column(field)))
        if bands := self._bands.get(field):
            if not is_counted:
                bands.observe(value, _rows_of_each(cells, places))
            value = bands.cut(value)
        if derived := self._derived.get(field):
            derived.observe(value, column, _rows_of_each(cells, places))
        value = by_row(value)
        if derived and self._attributes[field].derive == "age" and "decided_on" in self._columns:
            value = derived.bands(value, self.parse_field("decided_on", cells)[0], cells)
        if places is not None:
            is_filled = places.is_not_null() if is_filled.all() else is_filled.gather(places).fill_null(False)
        return [value.alias(field), is_filled.alias(filled_flag(field)), *flags]

    @property
    def met_ambiguous(self) -> bool:
        """Whether a value so far would be read otherwise, or give a warning, among other rows."""
        parts: list[NumberParser | DateParser | BandCutter | Deriver] = [*self._number_parsers.values()]
        parts += [*self._dates.values(), *self._bands.values(), *self._derived.values()]
        return any(part.met_ambiguous for part in parts)

    @property
    def decimal_marks(self) -> str:
        """For each column of numbers: the marks that it has shown so far, and ? if a value needed them."""
        parsers = (self._number_parsers[field] for field in self._columns if field in self._number_parsers)
        return "|".join(parser.marks + "?" * parser.met_ambiguous for parser in parsers)

    def warnings(self) -> Iterator[DataWarning]:
        """The doubts that the batches parsed so far leave."""
        for dates in self._dates.values():
            if dates.order_warning:
                yield DataWarning(WarningKind.DAY_ORDER, dates.order_warning, None, "log.time_format")
        for parts in (self._bands, self._derived, self._amounts):
            yield from chain.from_iterable(part.warnings() for part in parts.values())
        for field, column in self._checked.items():
            yield from unit_warnings(column, self._number_parsers[field].units)
        for field, rows in (+self._blanked_answers).items():
            message = (
                f"log.missing applies to every column, and blanks the yes or no of {rows:,} rows in column "
                f"{self._columns[field]!r}. Move the code from log.missing to attributes.NAME.missing, for each "
                "attribute in which it means blank. If it is no answer here either, list those that are in yes and no."
            )
            yield DataWarning(WarningKind.MISSING_BLANKS_ANSWER, message, rows, "log.missing")

    def _composite_id(self, cells: RawBatch) -> pl.Series:
        parts = {name: cells.column(column_key(name)) for name in self._id_columns}
        for name, part in parts.items():
            check_ids(name, part)
        return joined_id([self._id_part(name, self._cleaned("id", part)) for name, part in parts.items()])

    def _id_part(self, name: str, part: RawColumn) -> pl.Series:
        """The part's text. The decision's day is written as 2025-04-03, or a file saved by Excel would have new ids."""
        log = self._settings.log
        if column_key(name) != column_key(log.time or ""):
            return part.text
        return DateParser(name, self._settings.system.timezone, log.time_format).with_iso_days(part)

    def _check_corruption(self, field: str, column: RawColumn) -> None:
        if field in ("id", "person"):
            check_ids(self._columns[field], column)
        elif field.startswith(_LABEL_FIELDS) and field not in (*self._dates, *self._derived):
            check_accents(self._columns[field], column, self._encoding)

    def _cleaned(self, field: str, column: RawColumn) -> RawColumn:
        missing: Iterable[str] = self._settings.log.missing
        attribute = self._attributes.get(field)
        if attribute and attribute.merge:  # NA may be blank elsewhere, and Napoli here
            missing = (word for word in missing if fold(word) not in attribute.spellings)
        text = cleaned(column.text, list(missing))
        if own := self._blanks.get(field):
            text = text.set(is_listed(text, own), None)
        if field.startswith(_NAME_FIELDS) and (is_mark := text.str.contains(ERROR_MARK)).any():
            text = text.set(is_mark & ~is_listed(text, attribute.spellings if attribute else ()), None)
        return replace(column, text=text)

    def _answers(self, field: str, text: pl.Series) -> pl.Series:
        return by_distinct(text, partial(answers, meanings=self._words.get(field) or Answers().answers))

    def _is_blanked_answer(self, field: str, written: RawColumn, column: RawColumn) -> pl.Series:
        text = cleaned(written.text, ()).set(column.text.is_not_null(), None)
        if field == "n_selected":  # a row in which every case got a no
            return is_listed(text, ["0"])
        if field in self._other_words:
            text = text.set(is_listed(text, self._other_words[field][1]), None)
        meant = self._answers(field, text)
        # In the other columns a blank counts as a no already.
        return meant.is_not_null() if field in self._words else meant.fill_null(False)

    def _parser(self, field: str) -> Callable[[RawColumn], pl.Series]:
        score = self._settings.score
        if field in self._dates:
            return self._dates[field].parse
        if field in self._derived:
            return self._derived[field].parse
        if field.startswith(_ANSWER_FIELDS):
            return lambda column: self._answers(field, column.text)
        if field in _COUNT_FIELDS:
            return self._numbers(field, "count").parse
        if field in _SCORE_FIELDS:
            is_probability = bool(score and score.is_probability)
            return self._numbers(field, "probability" if is_probability else "quantity", is_probability).parse
        if field in self._settings.challenger_sources:
            return self._numbers(field, "challenger", percentages=True).parse
        if field in self._amounts:
            return self._amounts[field].parse
        if field in self._bands:
            return self._numbers(field, "quantity").parse
        if field in self._attributes and self._attributes[field].merge:
            return lambda column: merged(column.text, self._attributes[field].spellings)
        if field.startswith("factor_"):
            return self._numbers(field, "quantity", percentages=True).parse
        if field in map(feature_column, range(len(self._settings.log.features))):
            return partial(_feature, numbers=self._numbers(field, "quantity", percentages=True))
        return lambda column: column.text

    def _numbers(self, field: str, kind: NumberKind, percentages: bool = False) -> NumberParser:
        def whole(fields: list[str]) -> Iterator[RawColumn]:
            for cells in self._rescan() if fields else ():
                yield from (self._cleaned(name, cells.column(column_key(self._columns[name]))) for name in fields)

        others = [name for name in (*_COUNT_FIELDS, *_SCORE_FIELDS) if name in self._columns and name != field]
        mark = self._settings.log.decimal
        parser = NumberParser(
            self._columns[field], kind, mark, partial(whole, [field]), percentages, partial(whole, others)
        )
        self._number_parsers[field] = parser
        return parser


def _other_words(settings: Settings) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For the fields that may hold a word that is neither yes nor no: the flag that it sets, and the words."""
    decision, advice = settings.decision, settings.recommendation
    listed = {
        "selected": (UNDECIDED_FLAG, decision.undecided),
        "recommended": ("referred", advice.referred if advice else ()),
    }
    return {field: entry for field, entry in listed.items() if entry[1]} | {
        stage_column(i): (undecided_flag(stage_column(i)), stage.undecided_beside(decision))
        for i, stage in enumerate(settings.stages.values())
    }


def _coded_flag(field: str) -> str:
    """Name the flag column that is true where a number's cell is one of its own `missing`."""
    return f"{field}_coded"


def _rows_of_each(cells: RawBatch, places: pl.Series | None) -> pl.Series:
    """The number of rows that hold each value, given each row's place among them, if values are shared."""
    if places is None:
        return cells.weights
    return places.drop_nulls().unique_counts().cast(pl.Int64)  # the values are in the order of their first rows


def _feature(column: RawColumn, numbers: NumberParser) -> pl.Series:
    """Normalise the numbers of a feature. Bare digits stay as written, since they may be a code, such as 00184."""
    is_code = column.text.str.contains(r"^[0-9A-Za-z]+$").fill_null(True)
    values = numbers.parse(replace(column, text=column.text.set(is_code, None)))
    return number_as_text(values).fill_null(column.text)
