"""Watch the window counts, and keep the register of what was found."""

from equita.pipeline.monitor.register import close_alerts, update_register
from equita.pipeline.monitor.tables import monitoring_tables

__all__ = ["close_alerts", "monitoring_tables", "update_register"]
