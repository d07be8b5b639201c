"""Has a series changed for good: since when, in what shape and by how much?"""
