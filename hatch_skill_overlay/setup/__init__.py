"""Set a person up, and keep their skills healed from then on."""
