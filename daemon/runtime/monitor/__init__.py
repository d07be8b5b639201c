"""Keeps health up to date: hard facts, the analysis child, incidents and decisions."""
