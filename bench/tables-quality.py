"""Scores untuned `hookstep train` beside scikit-learn's untuned HistGradientBoosting, on a held-out quarter of each table.

    npm run build
    python bench/tables-quality.py TABLE.csv...

It needs scikit-learn and pandas, and prints a Markdown table. The label is a file's last column; tables-collection.py
writes such files. Text labels are classes, scored by accuracy and AUC (one against the rest, averaged). Other labels are
scored by RMSE. The trees get what a person would prepare for them: categories, the parts of dates, and word counts.
"""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

HOOKSTEP = ["node", str(Path(__file__).parent.parent / "dist/cli/main.js")]
MOST_CATEGORIES = 250
MOST_WORDS = 500


def classes_of(labels):
    return None if pd.api.types.is_numeric_dtype(labels) else sorted(labels.unique())


def score(labels, predictions, classes):
    if classes is None:
        return {"RMSE": metrics.root_mean_squared_error(labels, predictions)}
    aucs = [metrics.roc_auc_score(labels == name, predictions[:, index]) for index, name in enumerate(classes)]
    return {"Accuracy": np.mean(np.array(classes)[predictions.argmax(1)] == labels), "AUC": np.mean(aucs)}


def tree_inputs(column, training):
    """Encodes one column, with what the same column of the training rows shows."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_frame()
    texts = training.dropna().astype(str)
    if texts.str.contains(r"^\d{4}[-/]\d\d[-/]\d\d|^\w{3} \d\d \d{4}$").all():
        time = pd.to_datetime(column, utc=True, format="mixed").dt
        parts = {"time": time.year + time.dayofyear / 366, "hour": time.hour, "weekday": time.weekday}
        return pd.DataFrame({**parts, "day": time.dayofyear, "day of month": time.day})
    if texts.nunique() > len(texts) / 2 and texts.str.contains(" ").mean() > 0.5:
        counter = CountVectorizer(max_features=MOST_WORDS).fit(texts)
        return pd.DataFrame(counter.transform(column.fillna("")).toarray(), index=column.index)
    return column.astype(pd.CategoricalDtype(texts.value_counts().index[:MOST_CATEGORIES])).to_frame()


def trees_score(train, test, label):
    def inputs(table):
        names = train.columns.drop(label)
        return pd.concat([tree_inputs(table[name], train[name]).add_prefix(f"{name} ") for name in names], axis=1)

    classes = classes_of(train[label])
    kind = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    model = kind(random_state=0).fit(inputs(train), train[label])
    return score(test[label], (model.predict_proba if classes else model.predict)(inputs(test)), classes)


def hookstep_score(train, test, label):
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            return subprocess.run([*HOOKSTEP, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

        train.to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        run("train", "train.csv", "--label", label, "--model-dir", "run", "--quiet")
        predictions = pd.read_csv(io.StringIO(run("predict", "run", "test.csv")))
    classes = classes_of(train[label])
    columns = [f"probability_{name}" for name in classes] if classes else "prediction"
    return score(test[label], predictions[columns].to_numpy(), classes)


def split(path):
    """Gives the training rows, the test rows and the label. A class of fewer than four rows cannot be on both sides."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    label = table.columns[-1]
    if classes_of(table[label]) is None:
        return *train_test_split(table, random_state=0), label
    table = table[table.groupby(label)[label].transform("size") >= 4]
    return *train_test_split(table, random_state=0, stratify=table[label]), label


def main(paths):
    print("| Table | Rows | Score | hookstep | Boosted trees |\n|---|--:|---|--:|--:|")
    leads = {"RMSE": [], "Accuracy": [], "AUC": []}
    for path in map(Path, paths):
        train, test, label = split(path)
        ours, theirs = hookstep_score(train, test, label), trees_score(train, test, label)
        for name in ours:
            leads[name].append(np.log(ours[name] / theirs[name]) if name == "RMSE" else ours[name] - theirs[name])
        cells = [", ".join(f"{value:.3f}" if value < 1000 else f"{value:,.0f}" for value in each.values()) for each in (ours, theirs)]
        print(f"| {path.stem} | {len(train) + len(test):,} | {', '.join(ours)} | {' | '.join(cells)} |", flush=True)
    for name, values in leads.items():
        if values:
            mean = np.mean(values)
            print(f"RMSE: {np.exp(mean):.3f} times the trees'" if name == "RMSE" else f"{name}: {mean:+.4f} over the trees'")


if __name__ == "__main__":
    main(sys.argv[1:])
