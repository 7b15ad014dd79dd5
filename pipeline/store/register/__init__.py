"""What the monitor and people have recorded: alerts, incidents and the results of remedies."""
