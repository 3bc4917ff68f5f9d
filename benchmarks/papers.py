"""The experiments of both papers, on open studies and simulations. Writes the tables of docs/papers.md."""

import harness
import paper_ctl
import paper_zeroshot

PARTS = paper_ctl.PARTS | paper_zeroshot.PARTS

if __name__ == "__main__":
    harness.main(__doc__, PARTS)
