"""What runs when an agent calls us."""
