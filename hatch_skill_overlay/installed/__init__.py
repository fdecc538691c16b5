"""Skills that somebody else installs and upgrades, and the changes that you keep in them."""
