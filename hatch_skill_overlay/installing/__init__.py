"""Install from any source, lock what was installed, and update, roll back or remove it."""
