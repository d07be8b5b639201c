"""`soakd capture`: from the calls that a gateway hands over to a task file."""
