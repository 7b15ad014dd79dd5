"""Write the guide's log, domande.csv, as an invented lender would have exported it on a day: lender.py 2025-03-31

Applicants under 35 always score a little lower. Model v2 marks down the South's web applications, and v3 no longer
does. From April 2025 some applications are withdrawn.
"""

import sys
from datetime import date, timedelta
from pathlib import Path
from random import Random

FIRST_DAY, A_DAY, HORIZON = date(2024, 1, 1), 100, timedelta(90)
MODELS = {"v1": FIRST_DAY, "v2": date(2024, 11, 1), "v3": date(2025, 5, 1)}
WITHDRAWALS_FROM = date(2025, 4, 1)


def export(last_day: date) -> str:
    draw = Random(1).random
    lines = ["pratica;data;area;eta;canale;modello;punteggio;delibera;insolvenza"]
    for number in range(A_DAY * ((last_day - FIRST_DAY).days + 1)):
        day = FIRST_DAY + timedelta(number // A_DAY)
        area, age = "Nord" if draw() < 0.55 else "Sud", 20 + int(50 * draw())
        channel = "web" if draw() < 0.5 else "filiale"
        model = max(name for name, since in MODELS.items() if since <= day)
        repays = 0.7 + 0.15 * (draw() + draw()) - 0.015 * (age < 35)
        score = round(repays - 0.06 * ((model, area, channel) == ("v2", "Sud", "web")), 3)
        decision = "accolta" if score >= 0.83 else "respinta"
        if draw() < 0.02 and day >= WITHDRAWALS_FROM:
            decision = "ritirata"
        default = "sì" if draw() > repays else "no"
        outcome = default if decision == "accolta" and day + HORIZON <= last_day else ""
        lines.append(f"P{number:06};{day};{area};{age};{channel};{model};{score};{decision};{outcome}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path("domande.csv").write_text(export(date.fromisoformat(sys.argv[1])), "utf-8")
