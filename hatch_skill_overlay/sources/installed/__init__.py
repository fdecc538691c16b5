"""Find installed skills, and tell their upstream from your changes."""
