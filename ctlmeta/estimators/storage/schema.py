"""Model format 2: every kind of record that a file may hold, with its keys. docs/model-format.md explains them.

The names here are the format. Classes may move or be renamed freely; a kind or a key changes only with a migration.
"""

from dataclasses import fields
from typing import Any, NamedTuple

import ctlmeta
from ctlmeta.core import ctl, zeroshot
from ctlmeta.core.ctl.arms import Arms
from ctlmeta.core.ctl.bends import Bends
from ctlmeta.core.ctl.contrasts import Contrasts
from ctlmeta.core.ctl.dictionary import Dictionary
from ctlmeta.core.ctl.features import Features, Modalities
from ctlmeta.core.ctl.model import Info
from ctlmeta.core.ctl.phi import Form
from ctlmeta.core.families import FAMILIES, Head
from ctlmeta.core.families.heads import Units
from ctlmeta.core.linear.splines import Splines
from ctlmeta.core.networks.graphs import Graphs
from ctlmeta.core.sites.information import Information
from ctlmeta.core.zeroshot.architecture import Architecture
from ctlmeta.core.zeroshot.level import Evidence, Level
from ctlmeta.core.zeroshot.meta import MetaModel
from ctlmeta.core.zeroshot.model import Info as ZeroShotInfo
from ctlmeta.core.zeroshot.post import PostModel
from ctlmeta.core.zeroshot.surrogate import Surrogate
from ctlmeta.data.columns.encoding import Encoding
from ctlmeta.data.columns.scaling import Scaling
from ctlmeta.data.targets.kinds import KINDS
from ctlmeta.data.trials.diary import Diary
from ctlmeta.data.trials.measures import Measures, Residuals
from ctlmeta.estimators.base import Estimator, Origin
from ctlmeta.estimators.context.contexts import Contexts, Modality
from ctlmeta.estimators.ctl.equation import Equation
from ctlmeta.estimators.ctl.fitted import CTLState, Predictor
from ctlmeta.estimators.ctl.treatment import Treatment
from ctlmeta.estimators.network.fitted import NetworkState
from ctlmeta.estimators.sites.records import Differences, Member, Summary
from ctlmeta.estimators.storage.container import Record
from ctlmeta.estimators.upstream.readings import Reading
from ctlmeta.estimators.upstream.risk_score import RiskScore
from ctlmeta.estimators.upstream.upstream import Foreign, Upstream
from ctlmeta.estimators.zeroshot.checks import GroupCheck, HiddenMeasure
from ctlmeta.estimators.zeroshot.fitted import ZeroShotState


class Entry(NamedTuple):
    holder: type
    keys: str  # with spaces between


class UnknownError(Exception):
    """A file has a kind or key that this version does not know."""


# By their public names, which import on demand, as only some need scikit-learn.
ESTIMATORS = {
    "ctl": "CTLModel",
    "ctl regressor": "CTLRegressor",
    "ctl classifier": "CTLClassifier",
    "ctl survival": "CTLSurvival",
    "zeroshot": "ZeroShotModel",
    "zeroshot regressor": "ZeroShotRegressor",
    "zeroshot classifier": "ZeroShotClassifier",
    "zeroshot survival": "ZeroShotSurvival",
    "network": "ContextualNetwork",
}
ESTIMATOR_KEYS = "parameters origin state"

RECORDS = {
    "origin": Entry(Origin, "rows columns named id versions shaping seed"),
    "scaling": Entry(Scaling, "center scale low high positive open_ended"),
    "encoding": Entry(Encoding, "columns labels scaling gappy unnamed"),
    **{f"{each.option} target": Entry(each, " ".join(own.name for own in fields(each))) for each in KINDS},
    **{f"{each.name} family": Entry(each, " ".join(own.name for own in fields(each))) for each in FAMILIES},
    "head": Entry(Head, "family start y_start"),
    "units": Entry(Units, "center scale"),
    "contexts": Entry(Contexts, "modalities"),
    "modality": Entry(Modality, "name encoding array upstream shape scaling axes score_scaling sites whole"),
    "upstream": Entry(Upstream, "model output columns inputs labels other_people reading"),
    "reading": Entry(Reading, "link target"),
    "risk score": Entry(RiskScore, "coefficients intercept link target event survival exposure fill usual others"),
    "foreign model": Entry(Foreign, "description"),
    "features": Entry(Features, "flagged flag_rates curves bends"),
    "bends": Entry(Bends, "feature predictor shown variance"),
    "curves": Entry(Splines, "columns knots slopes levels used"),
    "modality split": Entry(Modalities, "owner matrices"),
    "form": Entry(Form, "preparation encoder gate"),
    "dictionary": Entry(Dictionary, "centre axes corners fidelity"),
    "ctl state": Entry(
        CTLState,
        "targets predictor dictionary archetypes modality_weights treatment equations summary sites differences",
    ),
    "summary": Entry(Summary, "information constants"),
    "information": Entry(Information, "lines curves estimate gradient products squares"),
    "site": Entry(Member, "name rows encodings"),
    "differences": Entry(Differences, "sites terms weights errors spreads"),
    "treatment": Entry(Treatment, "column labels arms propensity shares overlap"),
    "arms": Entry(Arms, "columns codes"),
    "contrasts": Entry(Contrasts, "reference ratio"),
    "equation": Entry(Equation, "terms weights errors fill fidelity gap"),
    "ctl predictor": Entry(Predictor, "predictors contexts model ends"),
    "ctl model": Entry(
        ctl.Model, "form heads reader params aux info uncertainty threshold posterior bends missed contrasts vector"
    ),
    "ctl info": Entry(Info, "diverged heterogeneous shares optimism"),
    "network state": Entry(
        NetworkState, "variables contexts means spreads features graphs dictionary modality_weights"
    ),
    "graphs": Entry(Graphs, "encoder archetypes population form"),
    "zeroshot state": Entry(ZeroShotState, "targets measures model tasks checks trials"),
    "measures": Entry(Measures, "group groups pre post baseline residuals diary"),
    "residuals": Entry(Residuals, "column labels means"),
    "diary": Entry(Diary, "subject time before after"),
    "zeroshot model": Entry(zeroshot.Model, "heads post surrogates meta info units meta_share own_post vector"),
    "zeroshot info": Entry(ZeroShotInfo, "unmeasured"),
    "post model": Entry(PostModel, "weights covariance counts"),
    "surrogate": Entry(Surrogate, "weights level aux posterior evidence"),
    "level": Entry(Level, "mean covariance chances covariances"),
    "evidence": Entry(Evidence, "shift blind residual precision explained repeated unit"),
    "learners": Entry(MetaModel, "architecture groups params usable x_units y_units logistic"),
    "architecture": Entry(Architecture, "learner widths embedding_size activation dropout"),
    "group check": Entry(GroupCheck, "group hidden outside unlike"),
    "hidden measure": Entry(HiddenMeasure, "measure actual predicted lower upper others error naive_error"),
}
_KIND_OF = {entry.holder: kind for kind, entry in RECORDS.items()}


def describe(value: Any) -> Record | None:
    """None for a plain value."""
    if isinstance(value, Estimator):
        kinds = {name: kind for kind, name in ESTIMATORS.items()}
        return Record(
            next(kinds[each.__name__] for each in type(value).__mro__ if each.__name__ in kinds), value.saved_fields()
        )
    if (kind := _KIND_OF.get(type(value))) is None:
        return None
    value = value.storable() if isinstance(value, Upstream) else value
    return Record(kind, {key: getattr(value, key) for key in RECORDS[kind].keys.split()})


def build(record: Record) -> Any:
    """From a record whose fields are built already."""
    kind, given = record
    _require_known([kind], [*ESTIMATORS, *RECORDS])
    _require_known(given, (RECORDS[kind].keys if kind in RECORDS else ESTIMATOR_KEYS).split())
    if kind in RECORDS:
        return RECORDS[kind].holder(**given)
    estimator = getattr(ctlmeta, ESTIMATORS[kind])
    _require_known(given["parameters"], [each.name for each in fields(estimator)])
    return estimator.restored(**given)


def _require_known(names: Any, known: list[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UnknownError(unknown[0])
