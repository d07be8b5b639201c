"""Estimators and judges: arrays in, numbers out."""
