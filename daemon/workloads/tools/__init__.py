"""A multi-step tool loop over a generated workspace, graded on what the workspace holds at the end."""
