"""A dossier of figures becomes one report model, and that becomes HTML, PDF and JSON."""
