"""The report's Jinja sections, styles, fonts and Italian prose."""
