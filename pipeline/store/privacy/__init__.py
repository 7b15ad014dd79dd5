"""Remove people's data: on request, and when it has been kept long enough."""
