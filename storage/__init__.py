"""Records: the schema, its migrations, the one writer, and reading."""
