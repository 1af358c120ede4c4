"""Sentence vectors from a pretrained model in ONNX form, which is data and runs no Python."""

from __future__ import annotations

import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import printable
from .._kernels import Array, parallel_map
from ._embedder import ModelVersion

# Where sentence-transformers, Optimum and Transformers.js put an exported model.
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json")
_POOLINGS = {
    "mean": lambda hidden: hidden.mean(axis=1),
    "cls": lambda hidden: hidden[:, 0],
    "lasttoken": lambda hidden: hidden[:, -1],
    "max": lambda hidden: hidden.max(axis=1),
}
_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_DEFAULT_MAX_TOKENS = 512
# A batch's activations then stay in the cache.
_TOKENS_PER_BATCH = 512
_BAR_DELAY_SECONDS = 2


def find_version(name: str) -> ModelVersion:
    """The model that a folder holds now, or else the Hub's latest of this name."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        return ModelVersion(name, None, str(folder), _open(name, folder).fingerprint)
    folder = _download(name, None)
    return ModelVersion(name, folder.name, None, _open(name, folder).fingerprint)


def open_version(version: ModelVersion) -> PretrainedModel:
    """That very model, or an error."""
    name, revision, absolute, fingerprint = version
    if absolute is None:
        folder = _download(name, revision)
    elif not ((folder := Path(absolute)).is_dir() or (folder := Path(name).resolve()).is_dir()):
        raise FileNotFoundError(
            printable(f"The encoder's folder {absolute} is gone. Copy it there, or to {name}.")
        )
    if (model := _open(name, folder)).fingerprint != fingerprint:
        raise ValueError(
            f"The encoder {name!r} has changed since training, so its vectors would be misread. "
            "Restore its files, or train again."
        )
    return model


def _require_extra(name: str) -> tuple[Any, Any, Any]:
    try:
        import huggingface_hub
        import onnxruntime
        import tokenizers
    except ImportError as error:
        raise ImportError(
            f"The encoder {name!r} needs djcore's extra 'embed': in a clone, run "
            'pip install ".[embed]".'
        ) from error
    return huggingface_hub, onnxruntime, tokenizers


@functools.cache
def _download(name: str, revision: str | None) -> Path:
    hub = _require_extra(name)[0]
    from tqdm.auto import tqdm

    patterns = [*_SETTINGS, *(f"{graph}{end}" for graph in _GRAPHS for end in ("", "_data"))]

    class Bar(tqdm):
        """Only on a terminal, and not for a model that is in the cache."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"delay": _BAR_DELAY_SECONDS, "disable": None})

        def refresh(self, *args: Any, **kwargs: Any) -> None:
            # The Hub's client calls this itself, which tqdm does not delay.
            if not self.disable and self.format_dict["elapsed"] >= self.delay:
                super().refresh(*args, **kwargs)

    try:
        return Path(
            hub.snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=Bar)
        )
    # The Hub's client raises errors of its own, of its HTTP library's and of Python's.
    except Exception as error:
        raise OSError(
            f"The encoder {name!r} is no folder, and could not be downloaded from the Hugging Face "
            f"Hub ({type(error).__name__}). Check the name and the network. For a machine with no "
            "network, download the model elsewhere, and copy it to that machine's Hugging Face "
            "cache, or train with its folder."
        ) from error


def _open(name: str, folder: Path) -> PretrainedModel:
    graph = next((folder / graph for graph in _GRAPHS if (folder / graph).is_file()), None)
    if graph is None or not (folder / _SETTINGS[0]).is_file():
        raise ValueError(
            f"The encoder {name!r} needs {_SETTINGS[0]}, and {' or '.join(_GRAPHS)}. Name a model "
            "that was exported to ONNX, such as 'Xenova/all-MiniLM-L6-v2', or give the loaded "
            "model itself, or a function, as the encoder."
        )
    files = [graph, Path(f"{graph}_data"), *(folder / setting for setting in _SETTINGS)]
    found = [(file, file.stat()) for file in files if file.is_file()]
    # A file that is written again has another status, and so is read again.
    return _load(
        name, folder, tuple((f, s.st_size, s.st_ctime_ns, s.st_mtime_ns) for f, s in found)
    )


@functools.lru_cache(4)
def _load(name: str, folder: Path, files: tuple[tuple[Any, ...], ...]) -> PretrainedModel:
    return PretrainedModel(name, folder, [file for file, *_ in files])


class PretrainedModel:
    """`files` are those that decide the vectors, with the graph first."""

    def __init__(self, name: str, folder: Path, files: list[Path]) -> None:
        _, onnxruntime, tokenizers = _require_extra(name)
        digest = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.fingerprint = digest.hexdigest()
        options = onnxruntime.SessionOptions()
        # Our own threads take a batch each. A pool of the runtime's would hang a forked child.
        options.intra_op_num_threads = 1
        try:
            found: list[dict[str, Any]] = [
                json.loads(path.read_bytes()) if path in files else {}
                for path in map(folder.joinpath, _SETTINGS)
            ]
            tokenizer, settings, pooling = found
            self._tokenizer = _tokenizer(tokenizers, tokenizer, settings.get("max_seq_length"))
            self._session = onnxruntime.InferenceSession(
                files[0], options, ["CPUExecutionProvider"]
            )
            self._pool = _POOLINGS[_pooling_mode(pooling)]
        # The runtime's and the tokenizer's errors derive from Exception itself.
        except Exception as error:
            message = f"The encoder {name!r} cannot be loaded: {error!r:.300}"
            raise ValueError(printable(message)) from error
        self._inputs = {node.name for node in self._session.get_inputs()}
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        if unknown := sorted(self._inputs - _INPUTS):
            raise ValueError(
                f"The encoder {name!r} is no plain transformer: it asks for {unknown[0]!r}. Load "
                "it with its own library, and give that object as the encoder."
            )

    def encode(self, texts: list[str]) -> Array:
        """Vectors of unit length, of shape (n_samples, n_dimensions).

        Only texts with as many tokens share a batch. So nothing is padded, and a vector does not
        depend on the other texts.
        """
        # The tokenizer refuses a lone surrogate.
        valid = (text.encode("utf-8", "replace").decode() for text in texts)
        tokens = [self._tokenizer.encode(text).ids or [0] for text in valid]
        lengths, batches = np.array(list(map(len, tokens))), []
        for length in np.unique(lengths)[::-1].tolist():
            rows, size = np.flatnonzero(lengths == length), max(_TOKENS_PER_BATCH // length, 1)
            batches += np.split(rows, range(size, len(rows), size))
        parts = parallel_map(lambda rows: self._run([tokens[row] for row in rows]), batches)
        return np.concatenate(parts)[np.argsort(np.concatenate(batches))]

    def _run(self, tokens: list[list[int]]) -> Array:
        ids = np.array(tokens, np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        (hidden,) = self._session.run([self._output], {key: inputs[key] for key in self._inputs})
        vectors = (self._pool(hidden) if hidden.ndim == 3 else hidden).astype(np.float32)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def _tokenizer(tokenizers: Any, description: dict[str, Any], max_tokens: int | None) -> Any:
    """One that truncates, and does not pad."""
    truncation = {"max_length": _DEFAULT_MAX_TOKENS, "strategy": "LongestFirst", "stride": 0}
    truncation |= {"direction": "Right"} | (description.get("truncation") or {})
    truncation["max_length"] = max_tokens or truncation["max_length"]
    changed = description | {"padding": None, "truncation": truncation}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(changed))
    # From version 1, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _pooling_mode(settings: dict[str, Any]) -> str:
    """sentence-transformers writes a name, or a flag such as "pooling_mode_cls_token"."""
    flags = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
    names = (flag.removeprefix("pooling_mode_").partition("_token")[0] for flag in flags)
    return str(settings.get("pooling_mode") or "+".join(names) or "mean")
