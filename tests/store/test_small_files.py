"""Loading small files together leaves every table as loading them one by one does."""

from zipfile import ZipFile

import pytest
from store.twins import Twins
from support import SCORE

from equita.pipeline.store.load import small_files
from equita.pipeline.store.load.unloading import choose_loads, unload_loads

HEADER = "id,data,gruppo,delibera,punteggio\n"
LOG = {"id": "id", "time": "data", "max_rejected": 0.1, "skip": {"gruppo": ["prova"]}}


def rows(day, mark="", date="2025-01-{:02}"):
    return "".join(f"{mark}{day}{i:02},{date.format(day)},{'AB'[i % 2]},{i % 3 % 2},{i}\n" for i in range(25))


@pytest.fixture
def twins(tmp_path, monkeypatch, request):
    monkeypatch.setattr(small_files, "_FEWEST", 3)
    log, score = LOG | getattr(request, "param", {}), SCORE | {"is_probability": False}
    with Twins(tmp_path, monkeypatch, log=log, score=score) as twins:
        twins.audit.write(HEADER + rows(1) + "b1,2025-01-01,A,forse,1\nf1,2025-01-01,prova,1,1\n", "log-1.csv")
        twins.audit.write("nota," + HEADER + rows(13, "x,").replace(",0,", ",no,"), "log-2.csv")
        yield twins


@pytest.mark.parametrize("twins", [{}, pytest.param({"id": None}, marks=pytest.mark.slow)], indirect=True)
def test_unrelated_files_load_together_and_unload_alone(twins):
    twins.audit.write(HEADER, "log-3.csv")
    twins.audit.write(HEADER + rows(4) + "rotta", "log-4.csv")
    assert twins.night() == 1
    assert [(load.accepted, load.quarantined) for load in twins.result] == [(25, 1), (25, 0), (0, 0), (25, 1)]
    twins.each(lambda store, settings: unload_loads(store, settings, choose_loads(store, settings, "log-2.csv")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("twins", "third"),
    [
        ({}, rows(3) + "100,2025-01-01,A,1,0\n"),
        ({}, rows(3) + "b1,2025-01-01,A,1,1\n"),
        ({}, rows(3) + "rotta\n" * 3),
        ({}, rows(1, "00")),
        ({}, rows(3) + "1.23E+15,2025-01-03,A,1,1\n"),
        ({}, rows(3, date="{:02}/01/2025")),
        ({}, rows(3) + "n1,2025-01-03,A,1,1.250\n"),
        ({}, "f2,2025-01-03,prova,1,1\n"),
        ({"id": None}, rows(1)),
    ],
    ids=[
        "correction",
        "mended",
        "refused",
        "respelt",
        "rounded",
        "day order",
        "marks",
        "filtered",
        "overlap",
    ],
    indirect=["twins"],
)
def test_files_that_bear_on_each_other_or_need_a_word_load_one_by_one(twins, third):
    twins.audit.write(HEADER + third, "log-3.csv")
    assert not twins.night()


@pytest.mark.slow
def test_a_zip_still_tells_of_the_members_that_were_not_read(twins):
    with ZipFile(twins.audit.folder / "log-3.zip", "w") as archive:
        archive.writestr("log.csv", HEADER + rows(3))
        archive.writestr("note.pdf", "%PDF-1.4")
    assert not twins.night()
