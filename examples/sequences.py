"""Recognise a family of DNA sequences that are unaligned and of unequal lengths.

The sequences are synthetic: members hold a mutated copy of one motif, and the rest are random.
"""

import numpy as np
from sklearn.model_selection import train_test_split

from djcore import FisherKernelClassifier, ProfileHMM

MOTIF = "TTGACAGCTAGCTCAGTCCTAGGTATAATGC"
rng = np.random.default_rng(0)


def random_dna(length):
    return "".join(rng.choice(list("ACGT"), length))


def member():
    """One letter in five is replaced by none, one or two random ones."""
    copy = "".join(random_dna(rng.integers(3)) if rng.random() < 0.2 else x for x in MOTIF)
    return random_dna(rng.integers(6)) + copy + random_dna(rng.integers(6))


members = [member() for _ in range(150)]
others = [random_dna(len(sequence)) for sequence in members]
labels = ["family"] * len(members) + ["other"] * len(others)
train, test, y_train, y_test = train_test_split(
    members + others, labels, stratify=labels, random_state=0
)

# The profile learns from the family alone. The classifier then learns from both classes.
model = FisherKernelClassifier(ProfileHMM(alphabet="dna", random_state=0), fit_on="family")
model.fit(train, y_train)
print(f"Accuracy: {model.score(test, y_test):.1%}")

sequence = test[y_test.index("family")]
paths, _, _ = model.models_[0].viterbi([sequence])
print(f"\nA member: {sequence}")
print(f"Its path through the profile (match, insert, delete): {paths[0]}")
