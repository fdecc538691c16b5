"""The Hatch plugin: a thin adapter over `project`. Start reading at `hooks`."""
