"""Word and draw what the pipeline found: the report in Italian, and messages in English."""
