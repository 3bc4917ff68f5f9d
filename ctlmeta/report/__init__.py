"""Results as tables, Matplotlib figures and self-contained HTML pages."""

lazy from ctlmeta.report.page import figures, render, tables, write_report
lazy from ctlmeta.report.plots import (
    plot_archetypes,
    plot_benefit,
    plot_benefit_calibration,
    plot_calibration,
    plot_coefficients,
    plot_curve,
    plot_decision_curve,
    plot_effects,
    plot_groups,
    plot_map,
    plot_network,
    plot_patient,
    plot_risk_groups,
    plot_scores,
    plot_sites,
    plot_survival,
)

__all__ = [
    "figures",
    "plot_archetypes",
    "plot_benefit",
    "plot_benefit_calibration",
    "plot_calibration",
    "plot_coefficients",
    "plot_curve",
    "plot_decision_curve",
    "plot_effects",
    "plot_groups",
    "plot_map",
    "plot_network",
    "plot_patient",
    "plot_risk_groups",
    "plot_scores",
    "plot_sites",
    "plot_survival",
    "render",
    "tables",
    "write_report",
]
