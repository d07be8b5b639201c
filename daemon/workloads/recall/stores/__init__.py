"""Memory stores, behind one protocol."""
