"""Writes the tables that bench/tables-quality.py scores, as CSV files with the label in the last column.

    python bench/tables-collection.py FOLDER VEGA_DATA

VEGA_DATA is the data/ folder of the npm package vega-datasets 3.3.1. The script also needs scikit-learn, pandas, and R
with the packages modeldata, mlbench and ggplot2. The defaults of `hookstep train` were chosen on the tables in
FOLDER/tuning. Never tune on those in FOLDER/unseen.
"""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

MOST_ROWS = 8000
FOLDER, VEGA = map(Path, sys.argv[1:3])
random = np.random.default_rng(0)


def labelled(table, label, drop=()):
    table = table.drop(columns=list(drop)).dropna(subset=label)
    return table.drop(columns=label).assign(**{label: table[label]})


def vega(file, label, drop=()):
    if file.endswith(".json"):
        return labelled(pd.read_json(VEGA / file, convert_dates=False), label, drop)
    return labelled(pd.read_csv(VEGA / file, keep_default_na=False, na_values=[""]), label, drop)


def from_r(package, name, label, drop=(), frame=None):
    program = f'data({name}, package="{package}"); write.csv({frame or name}, row.names=FALSE, na="")'
    text = subprocess.run(["Rscript", "-e", program], check=True, stdout=subprocess.PIPE, text=True).stdout
    return labelled(pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""]), label, drop)


def from_arrays(inputs, labels, classes=False):
    table = pd.DataFrame(inputs).add_prefix("x").round(4)
    return table.assign(y=[f"class {label}" for label in labels] if classes else np.round(labels, 4))


def houses(count=1000):
    """Two of the houses are a hundred times too large for their price."""
    area, age, district = random.lognormal(4.8, 0.35, count), random.uniform(0, 80, count), random.integers(0, 6, count)
    price = 2000 * area - 800 * age + 15_000 * district + random.normal(0, 20_000, count)
    area[:2] *= 100
    return pd.DataFrame({"area": area, "age": age, "district": [f"d{d}" for d in district], "price": price}).round(1)


def tariff(count=4000):
    """Steps and interactions with little noise, among columns that do not matter: where trees are at their best."""
    x = random.uniform(0, 100, (count, 12))
    y = 20 * (x[:, 0] > 37) + 15 * ((x[:, 1] > 62) & (x[:, 2] < 45)) + np.where(x[:, 3] > 80, 0.3, -0.1) * x[:, 4]
    return from_arrays(x, y + random.normal(0, 2, count))


def skewed(count=3000):
    x = random.lognormal(0, 2, (count, 5))
    y = np.log(x[:, 0]) + np.log1p(x[:, 1]) * (x[:, 2] > 1) + random.normal(0, 0.5, count)
    return from_arrays(x, y)


def rentals(count=6000):
    """Rush hours on working days, and a season."""
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.choice(2 * 365 * 24, count, replace=False), "h")
    rush = np.exp(-((time.hour - 8) ** 2) / 2) + np.exp(-((time.hour - 17.5) ** 2) / 3)
    daily = np.where(time.weekday < 5, 300 * rush, 180 * np.exp(-((time.hour - 14) ** 2) / 18))
    rain = random.random(count) < 0.2
    demand = (20 + daily) * (1 - 0.4 * np.cos(2 * np.pi * time.dayofyear / 365)) * np.where(rain, 0.5, 1)
    return pd.DataFrame({"time": time, "rain": np.where(rain, "yes", "no"), "rentals": random.poisson(demand)})


def needles(count=2000):
    """Three columns of sixty matter."""
    x = random.normal(size=(count, 60))
    odds = np.exp(3 * (np.abs(x[:, 0]) - 0.8) + 2 * x[:, 1] * (x[:, 2] > 0))
    return from_arrays(x, random.random(count) < odds / (1 + odds), classes=True)


def claims(count=5000):
    """A label with a long tail, a column of many categories, and gaps that mean something."""
    region, age, value = random.integers(0, 150, count), random.integers(18, 85, count), random.lognormal(9, 1, count)
    score = np.where(random.random(count) < 0.2, np.nan, random.normal(size=count))
    risk = random.normal(0, 0.4, 150)[region] + 0.8 * (age < 25) + np.nan_to_num(0.3 * score, nan=0.6)
    cost = np.sqrt(value) * np.exp(risk + random.normal(0, 0.3, count))
    columns = {"region": [f"r{r}" for r in region], "age": age, "value": value, "score": score, "cost": cost}
    return pd.DataFrame(columns).round(2)


def checkerboard(count=4000):
    x = random.uniform(0, 3, (count, 6))
    return from_arrays(x, (x[:, 0] // 1 + x[:, 1] // 1 + (random.random(count) < 0.05)) % 2, classes=True)


def paydays(count=3000):
    """Sales peak on the 15th and on a month's last day."""
    random = np.random.default_rng(1)
    day = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 1500, count), "D")
    sales = 6 * ((day.day == 15) | day.is_month_end) + 3 * (day.weekday > 4) + 2 * np.sin(2 * np.pi * day.dayofyear / 365)
    return pd.DataFrame({"day": day, "sales": np.round(sales + random.normal(0, 0.5, count), 3)})


def branches(count=3000):
    """Whole numbers that are categories, under names that do not say so. Some are far commoner than others."""
    random = np.random.default_rng(2)
    branch, shelf, price = (150 * random.random(count) ** 2).astype(int), random.integers(0, 12, count), random.normal(size=count)
    sales = random.normal(0, 3, 150)[branch] + random.normal(0, 2, 12)[shelf] * (1 + price / 2) + random.normal(size=count)
    return pd.DataFrame({"branch": 100 + 7 * branch, "shelf": shelf, "price": price, "sales": sales}).round(3)


def gaps(count=2000):
    """One column matters only where another is missing."""
    random = np.random.default_rng(3)
    x, z, missing = random.uniform(0, 10, count), random.random(count), random.random(count) < 0.3
    y = np.where(missing, 20 * z, np.abs(x - 5)) + random.normal(0, 0.3, count)
    return from_arrays(np.column_stack([np.where(missing, np.nan, x), z]), y)


COSTS = ["Cost Other", "Cost Repair", "Cost Total $"]
TUNING = {
    "ames": from_r("modeldata", "ames", "Sale_Price"),
    "birdstrikes": vega("birdstrikes.csv", "Effect Amount of damage", COSTS),
    "breast-cancer": from_arrays(*datasets.load_breast_cancer(return_X_y=True), classes=True),
    "cars": vega("cars.json", "Miles_per_Gallon"),
    "churn": from_r("modeldata", "mlc_churn", "churn"),
    "concrete": from_r("modeldata", "concrete", "compressive_strength"),
    "credit": from_r("modeldata", "credit_data", "Status"),
    "diabetes": from_arrays(*datasets.load_diabetes(return_X_y=True, scaled=False)),
    "diamonds": from_r("ggplot2", "diamonds", "price"),
    "food-reviews": from_r("modeldata", "small_fine_foods", "score", frame="training_data"),
    "friedman-1": from_arrays(*datasets.make_friedman1(2000, noise=1, random_state=0)),
    "hourly-temperature": vega("seattle-weather-hourly-normals.csv", "temperature", ["pressure", "wind"]),
    "houses": houses(),
    "movies": vega("movies.json", "IMDB Rating"),
    "needles": needles(),
    "rentals": rentals(),
    "skewed": skewed(),
    "tariff": tariff(),
    "vehicle": from_r("mlbench", "Vehicle", "Class"),
    "wind": vega("windvectors.csv", "speed", ["dirCat"]),
    "checkerboard": checkerboard(),
    "branches": branches(),
    "gaps": gaps(),
    "paydays": paydays(),
}
UNSEEN = {
    "attrition": from_r("modeldata", "attrition", "Attrition"),
    "cells": from_r("modeldata", "cells", "class", ["case"]),
    "claims": claims(),
    "digits": from_arrays(*datasets.load_digits(return_X_y=True), classes=True),
    "flights": vega("flights-10k.json", "delay"),
    "friedman-3": from_arrays(*datasets.make_friedman3(3000, noise=0.1, random_state=0)),
    "gapminder": vega("gapminder.json", "life_expect"),
    "glass": from_r("mlbench", "Glass", "Type", frame='transform(Glass, Type=paste("type", Type))'),
    "hpc-jobs": from_r("modeldata", "hpc_data", "class"),
    "pima": from_r("mlbench", "PimaIndiansDiabetes2", "diabetes"),
    "sacramento": from_r("modeldata", "Sacramento", "price"),
    "salaries": from_r("modeldata", "stackoverflow", "Salary"),
    "unemployment": vega("unemployment-across-industries.json", "rate", ["count", "year", "month"]),
    "weather": vega("weather.csv", "weather"),
}

for group, tables in {"tuning": TUNING, "unseen": UNSEEN}.items():
    (FOLDER / group).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.sample(min(len(table), MOST_ROWS), random_state=0).to_csv(FOLDER / group / f"{name}.csv", index=False)
