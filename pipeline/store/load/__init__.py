"""Bring files, frames and queries into the store, and take them out again."""
