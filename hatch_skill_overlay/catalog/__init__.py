"""`suggest`: list the catalog entries that suit a workspace, and install those that are picked."""
