"""What all signals share: how one is declared, the shapes of rule, and the search for a cause."""
