"""The writers and readers of the model file. docs/reference/model-file.md has the format."""

from .model_file import load, load_fitted_model, read_metadata, save
