"""Parse overlays, merge them, and place them in a skill."""
