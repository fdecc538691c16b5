"""What surrounds a command: settings, agents, the home folder, workspaces and their overlays."""
