"""What the daemon prints as it works."""
