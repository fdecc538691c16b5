"""An agent's own folders: install, edit, apply and revert."""
