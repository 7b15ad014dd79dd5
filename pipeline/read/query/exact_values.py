"""Select a query's columns in a form that their driver does not misread."""

from typing import Any

import sqlalchemy as sa

_MYSQL_TIMESTAMP, _MYSQL_BIT = 7, 16  # the protocol's codes of these types
_ORACLE_INSTANTS = ("DB_TYPE_TIMESTAMP_TZ", "DB_TYPE_TIMESTAMP_LTZ")


def exact_value(column: sa.ColumnElement[Any], type_code: Any, dialect: str) -> sa.ColumnElement[Any]:
    """A BIT would arrive as bytes, and an instant with no zone. The session's zone is left to the user's query."""
    if dialect in ("mysql", "mariadb") and type_code == _MYSQL_BIT:
        return column.op("+")(sa.literal_column("0"))
    if dialect in ("mysql", "mariadb") and type_code == _MYSQL_TIMESTAMP:
        utc = sa.func.timestampadd(sa.text("SECOND"), sa.func.unix_timestamp(column), "1970-01-01 00:00:00")
        return sa.func.date_format(utc, "%Y-%m-%dT%H:%i:%sZ")
    if dialect == "oracle" and getattr(type_code, "name", None) in _ORACLE_INSTANTS:
        return sa.func.to_char(sa.func.sys_extract_utc(column), 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
    return column
