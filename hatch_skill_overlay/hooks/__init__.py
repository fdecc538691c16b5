"""The hooks that agents call: one when a session starts, and one when a skill is used."""
