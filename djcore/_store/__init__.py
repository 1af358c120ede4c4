"""The writers and readers of the model file. docs/reference/model-file.md has the format."""

from .kinds import pipeline_steps
from .model_file import load, read_metadata, save
from .predictor import Predictor

__all__ = ["Predictor", "load", "save"]
