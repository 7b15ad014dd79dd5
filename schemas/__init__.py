"""Settings, shared vocabulary, and the shape of what passes between stages."""
