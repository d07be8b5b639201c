"""What a study's results mean."""
