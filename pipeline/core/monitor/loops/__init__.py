"""Test for feedback loops: a model that learns from records which its own decisions have shaped."""
