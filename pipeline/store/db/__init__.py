"""The database itself: its connection, its formats, and the tables of rows."""
