"""What the monitor and people have recorded: alerts, incidents, decisions, and the results of `equita mitigate`."""
