"""One conversation that lives for days."""
