"""What the report says once the system has changed, and of figures that it had to round."""

from dataclasses import replace
from datetime import date

import polars as pl
import pytest
from incidents.test_follow_up import DECIDED, REMEDY, night, page, women, write
from remedies.logs import applicants, mitigated
from report.reading import Page

from equita.pipeline.core.suppress.page_gaps import _rounded
from equita.schemas.findings.common import GroupRate
from equita.schemas.views.remedies import MITIGATION

pytestmark = pytest.mark.slow


def test_a_period_that_spans_a_remedy_says_so_and_a_remedy_in_time_meets_its_date(audit):
    write(audit, women(0), cases=30, policy={"tolerance": 0.06})
    night(audit, DECIDED)
    audit.equita("incidents", "remedy", 1, *REMEDY, "--applied", "2024-04-20")
    audit.equita("incidents", "assign", 1, "--owner", "Rischi", "--due", "2024-04-30")
    night(audit, DECIDED + 3)
    told = page(audit)
    assert "prima e dopo l’intervento in vigore dal 20 aprile 2024" in told.text
    assert "può essere un caso" not in told.first and "chiedere conto" not in told.first


def test_simulations_of_long_ago_offer_no_option(audit):
    log = applicants(6000).with_columns(data=pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.int_range(6000) % 366))
    mitigated(audit, log, "--as-of", "2024-12-31", log={"time": "data"}, outcome=None)
    fresh, day = page(audit), date(2024, 8, 31)
    assert "Soglie per gruppo" in fresh.section("opzioni")
    status = fresh.data.whole_log[MITIGATION.name].with_columns(as_of=day, last_day=day)
    old = Page(replace(fresh.data, whole_log={**fresh.data.whole_log, MITIGATION.name: status}))
    assert "non descrive più il sistema di oggi" in old.section("leve") and "Soglie per gruppo" not in old.text


@pytest.mark.parametrize(("others", "shown"), [(1425, 0.285), (45, None)])
def test_a_rounded_rate_is_near_the_truth_or_is_withheld(full, others, shown):
    rates = GroupRate("pochi", 13, 44, 13 / 44), GroupRate("molti", 0.184 * others, others, 0.184)
    groups, gap = (*rates, GroupRate("altri", 13, 44, 13 / 44)), rates[0].value - rates[1].value
    finding = replace(full.findings.conclusion.findings[0], group="pochi", rates=rates, groups=groups, gap=gap)
    rough = _rounded(finding, 5)
    assert (rough and rough.rates[0].value) == shown
    assert not rough or [(rate.group, rate.total) for rate in rough.groups] == [("pochi", 40), ("molti", 1400)]
