"""How commands reach the running daemon, and what it does for them."""
