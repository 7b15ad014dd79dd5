"""Time equita against its yardsticks, as ratios within one run. See docs/reference/speed.md."""

import argparse
import os
import platform
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import speed_commands
import speed_files
import speed_postgres
import speed_settings
import speed_spark
from speed_timing import Bench, Row

MEASURES: dict[str, Callable[[Bench], Iterable[Row]]] = {
    "duckdb": speed_files.against_duckdb,
    "growing": speed_files.growing_log,
    "groups": speed_files.many_groups,
    "windows": speed_files.many_windows,
    "files": speed_files.many_files,
    "formats": speed_files.other_formats,
    "features": speed_settings.each_setting,
    "settings": speed_settings.every_setting,
    "idle": speed_settings.idle_night,
    "commands": speed_commands.each_command,
    "audit": speed_commands.small_audit,
    "postgres": speed_postgres.against_copy,
    "spark": speed_spark.against_group_by,
    "fairlearn": speed_files.against_fairlearn,
    "people": speed_files.with_people,
    "scale": speed_files.tenfold,
    "settings-scale": speed_settings.every_setting_tenfold,
    "billion": speed_spark.billion,
}
ONLY_IF_NAMED = ("fairlearn", "people", "scale", "settings-scale", "billion")


def main() -> None:
    usual = [name for name in MEASURES if name not in ONLY_IF_NAMED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=usual, help=f"default: {' '.join(usual)}")
    parser.add_argument("--rows", type=int, default=10_000_000, help="each measure's size is a multiple of this")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 16), metavar="N", help="runs per median")
    parser.add_argument("--folder", type=Path, help="where the logs are written; scale needs 12 GB")
    options = parser.parse_args()
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(f"{machine}, median of {options.repeats}\n\n| Work | Times | Result | Target | |\n|---|---|---|---|---|")
    for name in options.only:
        with tempfile.TemporaryDirectory(dir=options.folder, prefix="equita-speed-") as scratch:
            for row in MEASURES[name](Bench(Path(scratch).absolute(), options.rows, options.repeats)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
