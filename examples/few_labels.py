"""Learn from a few labelled documents and many unlabelled ones.

The documents are synthetic, and suit the model well. On real ones unlabelled rows help less. They
are used only if held-out labels show a gain, which takes a few dozen labels.
"""

import numpy as np

from djcore import JointDensityClassifier

SUBJECTS = {
    "cooking": "oven flour butter simmer garlic recipe roast dough pepper sauce onion whisk "
    "bake stew vinegar grill pastry broth chop yeast lemon skillet marinade sugar",
    "football": "goal striker keeper penalty league referee corner tackle coach offside "
    "midfield header stadium fixture winger transfer derby pitch captain cup fans kick",
    "space": "orbit rocket launch planet comet telescope lunar probe galaxy crater booster "
    "satellite gravity asteroid capsule nebula eclipse rover solar mars payload star",
}
COMMON = "the and of to in is it for on with was that this new good time after first today very"
rng = np.random.default_rng(0)


def documents(labels):
    """Each has two words on its subject, and six that could be about anything."""
    return [
        " ".join([*rng.choice(SUBJECTS[label].split(), 2), *rng.choice(COMMON.split(), 6)])
        for label in labels
    ]


labels = list(SUBJECTS) * 20
labelled = documents(labels)
unlabelled = documents(rng.choice(list(SUBJECTS), 1000))
test_labels = rng.choice(list(SUBJECTS), 500)
test = documents(test_labels)

alone = JointDensityClassifier("text").fit(labelled, labels)
print(f"{len(labelled)} labelled documents: {alone.score(test, test_labels):.1%}")

# `unlabeled` names the value in y that stands for "no label".
model = JointDensityClassifier("text", unlabeled="?", random_state=0)
model.fit(labelled + unlabelled, labels + ["?"] * len(unlabelled))
print(f"With {len(unlabelled)} unlabelled ones: {model.score(test, test_labels):.1%}")
