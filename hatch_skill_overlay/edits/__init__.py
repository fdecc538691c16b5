"""Carry a user's edit over an upgrade: merge what is certain, and propose the rest."""
