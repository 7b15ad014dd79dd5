"""Checks on what a load brings, and the warnings that they leave."""
