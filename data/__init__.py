"""Example settings and the demo's scenario."""
