"""Merge a load's rows with those that the store holds."""
