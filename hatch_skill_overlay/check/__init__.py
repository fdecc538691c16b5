"""`check`: validate skills, overlays, pins and graphs."""
