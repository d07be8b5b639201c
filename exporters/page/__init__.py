"""The live page, and the JSON API that it reads."""
