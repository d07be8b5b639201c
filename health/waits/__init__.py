"""Where the owner's wait went, and what would shorten it."""
