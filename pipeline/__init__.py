"""The stages of the audit, the runner that chains them, and the command line."""
