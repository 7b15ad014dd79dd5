"""What each remedy would cost, which features give a group away, and whether like cases are treated alike."""

from equita.pipeline.remedies.exports import forget_people
from equita.pipeline.remedies.results import remedy_tables
from equita.schemas.settings import Settings

__all__ = ["forget_people", "mitigate", "remedy_tables"]


def mitigate(settings: Settings) -> None:
    # Every nightly run imports this package, and none needs scipy's optimisers.
    from equita.pipeline.remedies.job import run_job

    run_job(settings)
