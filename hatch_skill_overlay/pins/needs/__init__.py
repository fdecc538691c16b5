"""What a skill needs, read from its text: scopes, the tools that meet them, and the evidence."""
