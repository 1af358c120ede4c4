"""Classify a table with missing cells, and fill them in.

The data is the Wine set that comes with scikit-learn. The gaps are made here, at random.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from djcore import JointDensityClassifier

table, cultivar = load_wine(return_X_y=True, as_frame=True)
# Columns of categories need no encoding.
table["hue"] = pd.qcut(table["hue"], 3, labels=["purple", "ruby", "garnet"])
gaps = np.random.default_rng(0).random(table.shape) < 0.25
train, test, y_train, y_test = train_test_split(
    table.mask(gaps), cultivar, test_size=0.4, stratify=cultivar, random_state=0
)

# "infer" chooses a density for each column. Missing cells need no imputer.
model = JointDensityClassifier("infer").fit(train, y_train)
print(f"Accuracy with a quarter of the cells missing: {model.score(test, y_test):.1%}")

explanation = model.explain(test.head(1))
print(f"\nThe first wine is cultivar {explanation.label[0]}, not {explanation.against[0]}:")
for column, share in explanation.top(3)[0]:
    print(f"  {column} = {test[column].iloc[0]} ({share:+.1f})")

columns = ["alcohol", "flavanoids", "hue", "proline"]
print("\nAs given:", test[columns].head(), sep="\n")
print("\nFilled in:", model.impute(test)[columns].head().round(2), sep="\n")
