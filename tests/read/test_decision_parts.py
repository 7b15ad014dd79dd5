"""Reading a recommendation, stages and amounts, and the settings that name them."""

import polars as pl
import pytest
from support import OUTCOME, SCORE

from equita.pipeline.read import read_batches, reading_sha256
from equita.pipeline.read.cell_sources import FileCells
from equita.schemas.errors import InputRefused, UsageError
from equita.schemas.settings import Settings

STAGES = {"cv": {}, "prova": {"undecided": ["da fissare"]}}
PRICE = {"unit": "€", "higher_is": "adverse", "tolerance": 50}
ALONE = {"decision": None, "policy": {"criterion": None, "tolerance": None}}


def read(audit, text, **tables):
    audit.configure(**{"log": {"max_rejected": 1.0}} | tables)
    batches = list(read_batches(FileCells(audit.write(text)), audit.settings, "decisions"))
    accepted, rejected = (pl.concat(getattr(b, part) for b in batches) for part in ("accepted", "rejected"))
    return accepted, rejected.select("reason", "column").rows(), [w.kind for b in batches for w in b.warnings]


def test_each_path_through_the_stages(audit):
    paths = {
        "1,1,1": (True, True, True),
        "1,1,0": (True, True, False),
        "0,,": (False, None, False),
        "0,0,0": (False, None, False),
        "0,,in corso": (False, None, False),
        "1,0,": (True, False, False),
        "1,,0": (True, False, False),
        ",,0": (False, None, False),
        "1,,1": (True, True, True),
        ",0,": (True, False, False),
        "1,1,": (True, True, None),
        "1,,": (True, None, None),
        ",,": (None, None, None),
        "1,da fissare,0": (True, None, None),
        "1,In corso,": (True, None, None),
        "1,1,in corso": (True, True, None),
    }
    bad = {
        "0,1,": ("yes_after_no", "prova"),
        "1,0,1": ("yes_after_no", "delibera"),
        "0,,1": ("yes_after_no", "delibera"),
        "1,forse,1": ("unknown_answer", "prova"),
        "0,,forse": ("unknown_answer", "delibera"),
    }
    text = "gruppo,cv,prova,delibera\n" + "".join(f"A,{path}\n" for path in paths | bad)
    rows, rejected, _ = read(audit, text, stages=STAGES, decision={"undecided": ["in corso"]})
    assert dict(zip(paths, rows.select("stage_0", "stage_1", "selected").rows(), strict=True)) == paths
    assert rejected == list(bad.values())


def test_stages_listed_in_the_wrong_order_are_refused_with_the_remedy(audit):
    with pytest.raises(InputRefused, match=r"a yes in 'cv' after a no .* List \[stages\] in the order"):
        read(audit, "gruppo,cv,prova,delibera\nA,1,0,0\n", log={}, stages={"prova": {}, "cv": {}})


def test_a_score_decides_only_for_those_who_passed_the_stages(audit):
    tables = {"score": SCORE, "decision": {"column": None, "threshold": 0.5}, "stages": {"cv": {}}}
    rows, rejected, _ = read(audit, "gruppo,cv,punteggio\nA,0,\nA,0,0.9\nA,1,0.9\nA,1,0.1\nA,1,\n", **tables)
    assert (rows["selected"].to_list(), rejected) == ([False, False, True, False, None], [])


def test_a_recommendation_is_a_yes_a_no_a_referral_or_nothing(audit):
    text = "gruppo,modello,delibera\n" + "".join(f"A,{w},accolta\n" for w in ("accolta", "0", "Da valutare", "", "boh"))
    advice = {"column": "modello", "referred": ["da valutare"]}
    rows, rejected, _ = read(audit, text, recommendation=advice, decision={"yes": ["accolta"]})
    assert rows.select("recommended", "referred").rows() == [(True, False), (False, False), (None, True), (None, False)]
    assert rejected == [("unknown_answer", "modello")]


def test_a_recommendation_by_threshold(audit):
    text = "gruppo,punteggio,delibera\nA,0.3,0\nA,0.31,1\nA,,1\n"
    rows, _, _ = read(audit, text, score=SCORE | {"higher_means": "no"}, recommendation={"threshold": 0.3})
    assert rows.select("recommended", "selected").rows() == [(True, False), (False, True), (None, True)]


def test_amounts_as_people_write_them(audit):
    cells = ["1.234,50 €", "€ 980", "1.200", "4,5%", "4,5 %", "-12,5", "", "1 250,00 EUR", "caro", "9e15"]
    text = "gruppo;premio\n" + "".join(f"A;{cell}\n" for cell in cells)
    rows, rejected, warned = read(audit, text, amounts={"premio": PRICE}, **ALONE)
    assert rows["amount_0"].to_list() == [1234.5, 980, 1200, 4.5, 4.5, -12.5, None, 1250, None, None]
    assert (rejected, warned) == ([], ["unread_amounts", "doubtful_numbers"])  # the latter for % among €


def test_the_order_of_stages_and_their_words_change_the_reading_but_labels_do_not(audit):
    def hashed(**tables):
        audit.configure(score=SCORE, **tables)
        return reading_sha256(audit.settings)

    different = [
        {},
        {"stages": {"a": {}, "b": {}}},
        {"stages": {"b": {}, "a": {}}},
        {"stages": {"a": {"yes": ["ok"]}, "b": {}}},
        {"stages": {"a": {"undecided": ["poi"]}, "b": {}}},
        {"recommendation": {"threshold": 0.4}},
        {"recommendation": {"threshold": 0.5}},
        {"recommendation": {"column": "a"}},
        {"recommendation": {"column": "a", "referred": ["x"]}},
        {"amounts": {"a": PRICE}},
    ]
    assert len({hashed(**tables) for tables in different}) == len(different)
    assert hashed(amounts={"a": PRICE}) == hashed(amounts={"a": PRICE | {"unit": "euro", "tolerance": 5, "label": "x"}})


def test_the_settings_of_amounts_alone_state_no_decision_and_survive_a_record(audit):
    audit.configure(amounts={"premio": PRICE}, **ALONE)
    recorded = audit.settings.model_dump(mode="json", exclude_none=True)
    assert "decision" not in recorded and "criterion" not in recorded["policy"]
    assert Settings.model_validate(recorded).sha256 == audit.settings.sha256


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (ALONE, "decision is missing"),
        ({"decision": None, "amounts": {"p": PRICE}}, "policy.criterion needs a yes or a no"),
        (ALONE | {"amounts": {"p": PRICE}, "outcome": OUTCOME}, r"\[outcome\] needs a yes or a no"),
        ({"amounts": {"p": PRICE}, "policy": {"tolerance": None}}, "policy.tolerance is missing"),
        ({"amounts": {"p": PRICE | {"compare": "within_segments"}}}, "Set log.segment"),
        ({"amounts": {"p": PRICE}, "log": {"segment": "s"}}, "amounts.p.compare is missing"),
        ({"stages": {"Delibera": {}}}, "name the same column"),
        ({"recommendation": {"threshold": 0.5}}, r"needs a \[score\]"),
        ({"recommendation": {"column": "delibera"}}, "what a person then decided"),
        ({"recommendation": {"column": "m"}, "decision": {"yes": [2], "no": [1]}}, "List recommendation.yes"),
        ({"stages": {"cv": {}}, "log": {"count": "n"}, "decision": {"column": None, "count": "k"}}, "Export a row"),
    ],
)
def test_settings_that_cannot_work_say_why(audit, tables, message):
    audit.configure(**tables)
    with pytest.raises(UsageError, match=message):
        _ = audit.settings
