"""Import pandera without its side effects. Import its names from here.

Where pandas is installed, pandera imports pyspark too, which takes seconds, and sets SPARK_LOCAL_IP, which would keep
a cluster from reaching the driver.
"""

import os

from equita.schemas.hidden_packages import hiding_packages

__all__ = ["SchemaErrors", "ValidationDepth", "config_context", "pa"]

_unset = {"SPARK_LOCAL_IP", "PYARROW_IGNORE_TIMEZONE"} - os.environ.keys()
with hiding_packages("pyspark"):
    import pandera.polars as pa
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors
for _name in _unset:
    os.environ.pop(_name, None)
