"""Measures: commands, config, scheduling, providers, workloads and samplers."""
