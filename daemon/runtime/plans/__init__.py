"""What is recorded and said when a config comes into force."""
