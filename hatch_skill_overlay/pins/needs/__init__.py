"""Find what a skill needs from its text. The scopes are advice: rules can miss or invent one."""
