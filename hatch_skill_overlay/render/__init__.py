"""An author's project: settings, templates, the build plan and its outputs."""
