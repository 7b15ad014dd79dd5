"""Turn stored rows into cases and count them, with the archived counts of the rows that have expired."""
