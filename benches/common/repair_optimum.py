"""An integer program for the minimum number of spurious adjacencies in a small map's target."""

from collections import defaultdict

import numpy as np
from ortools.sat.python import cp_model

import reference
import reference_owners


class RepairProgram:
    """Chooses a usable label and an owner for each cell, keeping the most regions of each tier.

    It may choose among owners that `audit` ranks about equally, so its optimum is a lower bound.
    If `audit` reports the same count for its target, the bound is the true optimum.
    """

    def __init__(self, labels, factor, **options):
        self.problem = problem = reference.Problem(labels, factor, **options)
        self.model = model = cp_model.CpModel()
        self.label_vars = [{label: model.new_bool_var("") for label in votes} for votes in problem.votes]
        self.owner_vars = [{cell: model.new_bool_var("") for cell in cells} for cells in problem.cells_of]
        self.regions_by_cell = defaultdict(list)
        for region, cells in enumerate(problem.cells_of):
            for cell in cells:
                self.regions_by_cell[cell].append(region)
        self._add_label_constraints(options.get("kappa", 0))
        self._constrain_tier_counts()
        self._limit_minority_owners()
        self.spurious = self._count_spurious(problem.connectivity)

    def _get_pieces(self, cell, label):
        return [region for region in self.regions_by_cell[cell] if self.problem.label_of[region] == label]

    def _add_label_constraints(self, kappa):
        for cell, (label_vars, votes) in enumerate(zip(self.label_vars, self.problem.votes, strict=True)):
            self.model.add_exactly_one(label_vars.values())
            for label, label_var in label_vars.items():
                if label != self.problem.majority[cell] and votes[label] < kappa * votes.total():
                    self.model.add(label_var == 0)
                elif pieces := self._get_pieces(cell, label):
                    self.model.add(label_var == sum(self.owner_vars[region][cell] for region in pieces))

    def _constrain_tier_counts(self):
        kept = defaultdict(list)
        for owner_vars, tier in zip(self.owner_vars, self.problem.tiers, strict=True):
            kept[tier].append(self.model.new_bool_var(""))
            self.model.add_bool_or(owner_vars.values()).only_enforce_if(kept[tier][-1])
        for tier, max_kept in enumerate(self.problem.count_kept()):
            self.model.add(sum(kept[tier]) >= max_kept)

    def _limit_minority_owners(self):
        """Let a region own a cell that has a larger piece of its label only if it has no cheaper cell."""
        shares = reference_owners.count_overlaps(self.problem)
        for region, owner_vars in enumerate(self.owner_vars):
            label = self.problem.label_of[region]
            largest = {
                cell: max(self._get_pieces(cell, label), key=shares[:, cell].__getitem__)
                for cell in owner_vars
            }
            cost = {
                cell: shares[largest_piece, cell] - shares[region, cell]
                for cell, largest_piece in largest.items()
            }
            for cell in (cell for cell in owner_vars if largest[cell] != region):
                self.model.add(sum(owner_vars.values()) == 1).only_enforce_if(owner_vars[cell])
                for cheaper_cell in (other for other in owner_vars if cost[other] < cost[cell]):
                    cells = self.owner_vars[largest[cheaper_cell]]
                    self.model.add(sum(cells.values()) == 1).only_enforce_if(
                        owner_vars[cell], cells[cheaper_cell]
                    )

    def _count_spurious(self, connectivity):
        problem = self.problem
        pairs = defaultdict(lambda: self.model.new_bool_var(""))
        source_adjacencies = reference_owners.find_adjacent_pairs(
            reference_owners.compute_region_ids(problem), connectivity
        )
        cells = np.arange(len(problem.votes)).reshape(problem.shape)
        for cell_a, cell_b in sorted(reference_owners.find_adjacent_pairs(cells, connectivity)):
            for region_a in self.regions_by_cell[cell_a]:
                for region_b in self.regions_by_cell[cell_b]:
                    if (
                        region_a != region_b
                        and (pair := (min(region_a, region_b), max(region_a, region_b)))
                        not in source_adjacencies
                    ):
                        self.model.add_bool_or(
                            ~self.owner_vars[region_a][cell_a],
                            ~self.owner_vars[region_b][cell_b],
                            pairs[pair],
                        )
        return sum(pairs.values())

    def minimize_spurious(self):
        """Return the minimum number of spurious adjacencies, and a target that attains it in the model."""
        solver = _minimize(self.model, self.spurious)
        flat_target = [
            next(label for label in label_vars if solver.value(label_vars[label]))
            for label_vars in self.label_vars
        ]
        return solver.value(self.spurious), np.reshape(flat_target, self.problem.shape)

    def maximize_agreement(self, max_spurious):
        """Return the maximum number of agreeing pixels, with at most `max_spurious` spurious adjacencies."""
        model = self.model.clone()
        cells = zip(self.label_vars, self.problem.votes, strict=True)
        model.add(self.spurious <= max_spurious)
        lost_pixels = [
            (max(votes.values()) - votes[label]) * label_vars[label]
            for label_vars, votes in cells
            for label in votes
        ]
        return sum(max(votes.values()) for votes in self.problem.votes) - _minimize(
            model, sum(lost_pixels)
        ).value(sum(lost_pixels))


def _minimize(model, objective):
    model.minimize(objective)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.optimize_with_core = True
    assert solver.solve(model) == cp_model.OPTIMAL
    return solver
