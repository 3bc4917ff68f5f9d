"""Public tables with skewed or curved inputs, on the splits of ctl.py: what is there to gain from boosting?

Choose defaults on the development half alone. The half that is held back is for the final figures.
"""

import numpy as np
import pandas as pd
from harness import Runs, show, split, standardized, with_geometric_mean
from public_studies import load

from ctlmeta import CTLRegressor
from ctlmeta.evaluation.splits.baselines import fit_baseline

# R package and table: the outcome, then the inputs.
DEVELOPMENT = {
    "AER CASchools": "read grades students calworks lunch computer expenditure income english",
    "AER HousePrices": "price lotsize bedrooms bathrooms stories driveway recreation fullbase aircon garage prefer",
    "carData UN": "infantMortality group fertility ppgdp pctUrban",
    "datasets quakes": "mag lat long depth stations",
    "Ecdat BudgetFood": "wfood totexp age size town sex",
    "ggplot2 diamonds": "price carat cut color clarity depth table",
    "ISLR Auto": "mpg cylinders displacement horsepower weight acceleration year origin",
    "ISLR Hitters": "Salary AtBat Hits HmRun Walks Years CAtBat CHits CHmRun CRBI PutOuts Assists League Division",
    "ISLR Wage": "wage year age maritl race education jobclass health health_ins",
    "MASS Boston": "medv crim zn indus chas nox rm age dis rad tax ptratio lstat",
    "MASS GAGurine": "GAG Age",
    "modeldata concrete": "compressive_strength cement blast_furnace_slag fly_ash water superplasticizer "
    "coarse_aggregate fine_aggregate age",
}
HELD_BACK = {
    "AER CPS1988": "wage education experience ethnicity smsa region parttime",
    "carData SLID": "wages education age sex language",
    "DAAG ais": "pcBfat rcc wcc hg ferr ssf ht wt sex",
    "Ecdat Computers": "price speed hd ram screen cd multi premium ads trend",
    "gapminder gapminder": "lifeExp continent year pop gdpPercap",
    "ISLR College": "Outstate Private Apps Enroll Top10perc F.Undergrad P.Undergrad Room.Board Personal PhD S.F.Ratio "
    "perc.alumni Expend Grad.Rate",
    "ISLR Credit": "Balance Income Limit Cards Age Education Gender Student Married Ethnicity",
    "MASS cpus": "perf syct mmin mmax cach chmin chmax",
    "modeldata ames": "Sale_Price Lot_Area Gr_Liv_Area Total_Bsmt_SF Garage_Area Year_Built Year_Remod_Add Full_Bath "
    "Fireplaces Latitude Longitude Bldg_Type Central_Air",
    "modeldata deliveries": "time_to_delivery hour day distance item_01 item_02 item_03",
    "mosaicData SaratogaHouses": "price lotSize age landValue livingArea pctCollege bedrooms bathrooms rooms heating "
    "newConstruction centralAir",
    "openintro ncbirths": "weight fage mage weeks visits gained marital gender habit whitemom",
}
ROLES = ("no roles", "numbers as predictors")


def predictions(name, train, test, seed, roles=None):
    X, y, test = train.iloc[:, 1:], train.iloc[:, 0], test.iloc[:, 1:]
    if name != "default":
        x = standardized(X, list(X), y, test)
        return fit_baseline(name, x[0], y.to_numpy(float), seed=seed)(x[1]).tolist()
    numbers = list(X.select_dtypes("number"))
    given = {} if roles == "no roles" else {"predictors": numbers, "context": list(X.columns.drop(numbers)) or None}
    return CTLRegressor(**given, real="*", random_state=seed).fit(X, y).predict(test).tolist()


def errors(runs, source, table, seed):
    train, test = split(table, seed)

    def residuals(name, *roles):
        found = runs.get(name, (source, seed, *roles), predictions, name, train, test, seed, *roles)
        return np.array(found) - test.iloc[:, 0].to_numpy()

    found = {name: residuals(name) for name in ("ridge", "gradient boosting")}
    for roles in ROLES:
        found[roles] = residuals("default", roles)
        found[f"{roles}, averaged"] = (found[roles] + found["gradient boosting"]) / 2
    return {name: np.mean(each**2) for name, each in found.items()}


def ratios(options, half, sources):
    runs, found = Runs(options, "curves"), {}
    for source, columns in sources.items():
        if not options.only or source.split()[1] in options.only:
            table = load(*source.split())[columns.split()].dropna(subset=columns.split()[0])
            found[source] = pd.DataFrame(errors(runs, source, table, seed) for seed in range(3)).mean()
    if found:
        mse = pd.DataFrame(found).T
        gains = {f"average with boosting / {roles}": mse.pop(f"{roles}, averaged") / mse[roles] for roles in ROLES}
        show(options, f"Curved tables, {half}", with_geometric_mean(mse.div(mse.pop("ridge"), axis=0).assign(**gains)))


PARTS = {
    "curves": lambda options: ratios(options, "development", DEVELOPMENT),
    "curves-held-back": lambda options: ratios(options, "held back", HELD_BACK),
}
