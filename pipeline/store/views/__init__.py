"""Build the published views about loading, data quality and alerts."""
