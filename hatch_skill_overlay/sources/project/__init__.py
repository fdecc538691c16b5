"""Work out a project's finished skills, in memory."""
