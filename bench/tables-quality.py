"""Scores untuned `hookstep train` beside scikit-learn's linear model and MLP, on the same held-out quarter of a table.

    npm run build
    python bench/tables-quality.py DATA.csv LABEL [--ignore COL,COL] [--dates COL,COL] [--splits N]

It needs scikit-learn and pandas. Text labels and labels of two values are classes, scored by AUC (one against the rest,
averaged) and log loss. Other labels are scored by RMSE. Each figure is the mean over the splits.
"""

import argparse
import io
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import compose, impute, linear_model, metrics, neural_network, pipeline, preprocessing
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

HOOKSTEP = ["node", str(Path(__file__).parent.parent / "dist/cli/main.js")]


def names(text):
    return text.split(",")


def is_classes(labels):
    return not pd.api.types.is_numeric_dtype(labels) or labels.nunique() == 2


def score(labels, predictions, classes):
    if classes is None:
        return {"rmse": metrics.root_mean_squared_error(labels, predictions)}
    present = [(place, name) for place, name in enumerate(classes) if (labels == name).any()]
    aucs = [metrics.roc_auc_score(labels == name, predictions[:, place]) for place, name in present]
    likelihoods = predictions[np.arange(len(labels)), [classes.index(name) for name in labels]]
    return {"auc": np.mean(aucs), "log loss": -np.log(likelihoods.clip(1e-15)).mean()}


def scikit_learn_scores(train, test, label, dates):
    """The MLP runs with its defaults and with early stopping. Regression targets are standardised for it."""

    def features(table):
        days = {name: (pd.to_datetime(table[name]) - pd.Timestamp(0)).dt.days for name in dates}
        return table.drop(columns=label).assign(**days)

    numbers = pipeline.make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    encoder = compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    inputs, test_inputs = encoder.fit_transform(features(train)), encoder.transform(features(test))
    classifies = is_classes(train[label])

    def mlp(**options):
        if classifies:
            return neural_network.MLPClassifier(random_state=0, **options)
        network = neural_network.MLPRegressor(random_state=0, **options)
        return compose.TransformedTargetRegressor(network, transformer=preprocessing.StandardScaler())

    linear = linear_model.LogisticRegression(max_iter=1000) if classifies else linear_model.Ridge()
    for name, model in {"linear": linear, "MLP": mlp(), "MLP, stopped early": mlp(early_stopping=True)}.items():
        model.fit(inputs, train[label].factorize(sort=True)[0] if classifies else train[label])
        predictions = model.predict_proba(test_inputs) if classifies else model.predict(test_inputs)
        yield name, score(test[label], predictions, sorted(train[label].unique()) if classifies else None)


def hookstep_score(train, test, label):
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            return subprocess.run([*HOOKSTEP, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

        train.to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        run("train", "train.csv", "--label", label, "--model-dir", "run", "--quiet")
        predictions = pd.read_csv(io.StringIO(run("predict", "run", "test.csv")))
    if not is_classes(train[label]):
        return score(test[label], predictions["prediction"], None)
    return score(test[label], predictions.filter(like="probability_").to_numpy(), sorted(train[label].unique()))


def read_table(path, label, ignore):
    return pd.read_csv(path, keep_default_na=False, na_values=["", "NA"]).drop(columns=ignore).dropna(subset=label)


def split(table, label, seed):
    """A class of fewer than four rows cannot be on both sides."""
    if not is_classes(table[label]):
        return train_test_split(table, random_state=seed)
    table = table[table.groupby(label)[label].transform("size") >= 4]
    return train_test_split(table, random_state=seed, stratify=table[label])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("label")
    parser.add_argument("--ignore", type=names, default=[])
    parser.add_argument("--dates", type=names, default=[])
    parser.add_argument("--splits", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    table = read_table(options.data, options.label, options.ignore)
    results = []
    for seed in range(options.splits):
        train, test = split(table, options.label, seed)
        scores = dict(scikit_learn_scores(train, test, options.label, options.dates))
        results.append(pd.DataFrame({"hookstep": hookstep_score(train, test, options.label), **scores}))
    print((sum(results) / len(results)).round(4).to_string())


if __name__ == "__main__":
    main()
