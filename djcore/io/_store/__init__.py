"""The writers and readers of the model file. docs/model-file.md has the format."""
