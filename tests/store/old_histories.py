"""Nights that leave a store with a past. `formats/2-NAME.duckdb.gz` is what the release of format 2 stored of each."""

from support import OUTCOME

HEADER = "id,data,gruppo,delibera\n"
FIRST = HEADER + "1,2025-01-01,Sud,0\n2,2025-01-01,Sud,0\n3,2025-01-02,Nord,forse\n"
GROWN = FIRST.replace("2,2025-01-01,Sud", "2,2025-01-01,SUD") + "4,2025-01-03,Nord,1\n"
MONTHS = [{"esiti.csv": f"id,esito,il\n1,{month % 2},2025-0{month}-01\n"} for month in (2, 3, 4)]
HISTORIES = {
    "ids": (
        {"log": {"id": "id", "max_rejected": 1}, "outcome": OUTCOME | {"files": ["esiti*"], "time": "il"}},
        [
            {"log.csv": FIRST, "log2.csv": HEADER + "1,2025-01-01,Sud,1\n3,2025-01-02,Nord,1\n"} | MONTHS[0],
            {"log.csv": GROWN} | MONTHS[1],
            {"log.csv": GROWN + "5,2025-01-04,Nord,1\n"} | MONTHS[2],
        ],
    ),
    "days": (
        {"log": {"time": "data", "max_rejected": 1}},
        [
            {"log.csv": FIRST, "log2.csv": HEADER + "7,2025-01-01,Est,1\n"},
            {"log.csv": GROWN, "log2.csv": HEADER + "7,2025-01-01,Est,0\n"},
            {"log.csv": GROWN + "5,2025-01-04,Nord,1\n"},
        ],
    ),
}


def live(audit, name, night):
    """Write each night's files, and call `night` to load them."""
    settings, nights = HISTORIES[name]
    audit.configure(**settings)
    for files in nights:
        for file, text in files.items():
            audit.write(text, file)
        night(audit)
