"""The names that settings take. It imports nothing, so that `--help` can list them at once."""

#: Each is the name of a class in `djcore.sources`, in lower case.
SOURCES = ("multinomial", "bernoulli", "categorical", "gaussian", "poisson", "dirichlet", "text")
MODELS = ("joint", "loglinear", "mixture", "hmm", "profile")
FORMATS = (
    *("csv", "tsv", "jsonl", "parquet", "excel", "arff", "fasttext", "label-text", "lines"),
    *("svmlight", "mtx", "npz", "npy", "fasta"),
)


def either(names: tuple[str, ...]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"
