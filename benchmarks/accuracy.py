"""Accuracy and coverage, beside baselines and peers. Writes the tables of docs/benchmarks.md."""

import benefit
import calibration
import claims
import counts
import ctl
import curves
import effects
import harness
import kind_coverage
import kinds
import membership
import networks
import overlap
import planted
import published
import refusals
import reptile_across
import sites
import transfer
import trials
import variation
import zeroshot

PARTS = {
    "zeroshot": zeroshot.tables,
    "trials": trials.table,
    "reptile-across": reptile_across.table,
    **ctl.PARTS,
    "transfer": transfer.tables,
    **sites.PARTS,
    **published.PARTS,
    "overlap": overlap.tables,
    "effects": effects.tables,
    **planted.PARTS,
    "variation": variation.table,
    **benefit.PARTS,
    "claims": claims.table,
    "counts": counts.table,
    **kinds.PARTS,
    "kind-coverage": kind_coverage.tables,
    **curves.PARTS,
    "networks": networks.table,
    **calibration.PARTS,
    **refusals.PARTS,
    "membership": membership.table,
}

if __name__ == "__main__":
    harness.main(__doc__, PARTS)
