"""One builder per section: `build(dossier)` picks the figures, and the template of the same name words them."""
