"""Chain the stages."""

from equita.pipeline.runner.figures import last_run, refresh

__all__ = ["last_run", "refresh"]
