"""Memory growth within a lifetime, the wall that it leads to, restarts and swap pressure."""
