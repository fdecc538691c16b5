"""Propose the entries of a catalog that suit a workspace, and carry out the picks."""
