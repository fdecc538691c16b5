"""Render one template."""
