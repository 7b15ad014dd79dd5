"""Seeded decision logs whose truth is known: feedback loops, their look-alikes, and the demo."""

from equita.pipeline.simulate.demo import write_demo

__all__ = ["write_demo"]
