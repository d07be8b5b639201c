"""The embedded engine: llama.cpp in a supervised child, and the models that it serves."""
