"""Where a command stands: its settings, project, agents, home folder and workspaces."""
