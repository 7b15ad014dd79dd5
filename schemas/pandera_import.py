"""Import pandera without its side effects. Import its names from here.

Where pandas is installed, pandera imports pyspark too, which takes seconds, and sets SPARK_LOCAL_IP, which would keep
a cluster from reaching the driver.
"""

import os
import sys

__all__ = ["SchemaErrors", "ValidationDepth", "config_context", "pa"]

_unset = {"SPARK_LOCAL_IP", "PYARROW_IGNORE_TIMEZONE"} - os.environ.keys()
sys.modules.setdefault("pyspark", None)  # type: ignore[arg-type]  # None makes its import fail
try:
    import pandera.polars as pa
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors
finally:
    if sys.modules["pyspark"] is None:
        del sys.modules["pyspark"]
    for _name in _unset:
        os.environ.pop(_name, None)
