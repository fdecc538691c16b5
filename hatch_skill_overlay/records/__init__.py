"""What earlier runs and other installers have stored."""
