"""The first run: finding servers, writing a config, trying each tier, and saying what it will cost."""
