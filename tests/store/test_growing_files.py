"""Reading only what a file has gained leaves every table as reading all of it does."""

import pytest
from store.twins import Twins
from support import SCORE

from equita.pipeline.read import limits
from equita.pipeline.store.load.unloading import choose_loads, unload_loads
from equita.pipeline.store.privacy.erasure import erase_people

LOG = {"id": "id", "time": "data", "max_rejected": 0.1, "skip": {"gruppo": ["prova"]}}
BAD = "b1,2025-01-02,A,forse,1\nb2,,B,1,1\nrotta\n\nf1,2025-01-02,prova,1,1\nc1,2025-01-02,A,1,1\nc1,2025-01-02,B,1,1\n"


def rows(first, last, day=1):
    return "".join(f"r{i},2025-01-{day:02},{'AB'[i % 2]},{i % 3 % 2},{i}\n" for i in range(first, last))


OLD = "id,data,gruppo,delibera,punteggio\n" + rows(0, 30) + BAD + rows(29, 70)


@pytest.fixture
def twins(tmp_path, monkeypatch, request):
    monkeypatch.setattr(limits, "ENCODING_WITHIN_BYTES", 500)
    monkeypatch.setattr(limits, "HEADER_WITHIN_ROWS", 10)
    log, score = LOG | getattr(request, "param", {}), SCORE | {"is_probability": False}
    with Twins(tmp_path, monkeypatch, log=log, score=score) as twins:
        assert not night(twins, OLD)
        assert twins.result[0].status == "loaded"
        yield twins


def night(twins, text, name="log.csv"):
    twins.audit.write(text, name)
    return twins.night()


def unload(twins, load_id):
    twins.each(lambda store, settings: unload_loads(store, settings, choose_loads(store, settings, "log.csv", load_id)))


@pytest.mark.parametrize("twins", [{}, pytest.param({"id": None}, marks=pytest.mark.slow)], indirect=True)
def test_growth_is_read_alone_and_can_be_unloaded(twins):
    text = OLD + rows(70, 80, 3) + "b3,2025-01-03,B,boh,1\n" + rows(79, 80, 3)
    assert night(twins, text)
    assert night(twins, text := text + rows(80, 90, 4) + "b1,2025-01-03,A,1,1\n")
    unload(twins, 3)
    assert not night(twins, text + rows(90, 91, 5))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        OLD.replace("r5,2025-01-01,B,0", "r5,2025-01-01,B,1") + rows(70, 72),
        OLD.replace(rows(5, 6), "") + rows(70, 75),
        OLD + rows(5, 6) + rows(70, 72),
        OLD + rows(5, 6, day=9),
        OLD + "c1,2025-01-02,A,1,1\n",
        OLD + "r5,2025-01-01,A,forse,1\n",
        OLD + "rotta\n" * 5,
        OLD + 'n1,2025-01-02,A,1,"1,5"\nn2,2025-01-02,A,1,1.250\n',
    ],
    ids=["edited", "deleted", "duplicate", "conflict", "old conflict", "bad repeat", "too many bad", "decimal marks"],
)
def test_a_change_that_touches_the_old_part(twins, text):
    assert not night(twins, text)


@pytest.mark.slow
@pytest.mark.parametrize("twins", [{"delivery": "snapshot"}], indirect=True)
def test_a_growing_snapshot(twins):
    assert night(twins, OLD + rows(70, 75))
    assert not night(twins, OLD + rows(70, 75) + rows(5, 6, day=9))


@pytest.mark.slow
@pytest.mark.parametrize(("cut", "rest"), [("n1,2025-01-02,A,1,1", "0\n"), ('n1,2025-01-02,"A\n', 'B",1,1\n')])
def test_a_last_row_that_was_cut_short(twins, cut, rest):
    assert night(twins, OLD + cut)
    assert not night(twins, OLD + cut + rest + rows(70, 72))


@pytest.mark.slow
def test_an_erased_row_stays_out(twins):
    twins.each(lambda store, settings: erase_people(store, settings, ["r5", "r73"]))
    assert not night(twins, OLD + rows(70, 72))
    assert night(twins, OLD + rows(70, 75))
    assert twins.quick.rows("SELECT count(*), count(*) FILTER (id IN ('r5', 'r73')) FROM decisions") == [(73, 0)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "serves"),
    [(rows(5, 6, day=9), False), ("b1,2025-01-02,A,1,1\n", False), ("r5,2025-01-01,A,boh,1\n", False), ("", True)],
    ids=["corrects", "mends", "spoils", "unrelated"],
)
def test_another_file_in_between(twins, other, serves):
    night(twins, OLD.partition("\n")[0] + "\n" + rows(100, 120) + other, "log2.csv")
    assert night(twins, OLD + rows(70, 72)) == serves
