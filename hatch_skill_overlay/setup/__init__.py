"""`init` and `new`: set up a user's agents and workspace, undo that, and start a skill."""
