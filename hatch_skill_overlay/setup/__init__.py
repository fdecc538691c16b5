"""What `init` offers, such as the hook that reapplies changes, and how to undo it."""
