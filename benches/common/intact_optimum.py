"""An integer program for the minimum number of merged regions and fragments in a small map's target."""

from collections import defaultdict

import numpy as np
from ortools.sat.python import cp_model

import reference
import reference_owners


class IntactProgram:
    """Chooses a usable label for each cell, keeping the most regions of each tier.

    Each blob is a spanning tree of cells, with depths increasing from its root. The root overlaps the
    region that the blob is matched to, or else the blob is a fragment. All cells of a blob share that
    region's index, so no blob is matched twice.
    """

    def __init__(self, labels, factor, **options):
        self.problem = problem = reference.Problem(labels, factor, **options)
        self.model = model = cp_model.CpModel()
        self.label_vars = [{label: model.new_bool_var("") for label in votes} for votes in problem.votes]
        for label_vars in self.label_vars:
            model.add_exactly_one(label_vars.values())
        self._constrain_tier_counts()
        fragments, matched_roots = self._add_blob_constraints()
        self.violation_count = sum(fragments) + len(problem.masks) - problem.count_lost() - sum(matched_roots)
        model.add(sum(matched_roots) <= len(problem.masks) - problem.count_lost())

    def _constrain_tier_counts(self):
        problem = self.problem
        kept = defaultdict(list)
        keep_vars_by_cell_label = defaultdict(list)
        for cells, label, tier in zip(problem.cells_of, problem.label_of, problem.tiers, strict=True):
            keep_vars = [self.model.new_bool_var("") for _ in cells]
            self.model.add_at_most_one(keep_vars)
            kept[tier] += keep_vars
            for cell, keep_var in zip(cells, keep_vars, strict=True):
                keep_vars_by_cell_label[cell, label].append(keep_var)
        for (cell, label), keep_vars in keep_vars_by_cell_label.items():
            self.model.add(sum(keep_vars) <= self.label_vars[cell][label])
        for tier, max_kept in enumerate(problem.count_kept()):
            self.model.add(sum(kept[tier]) >= max_kept)

    def _add_blob_constraints(self):
        """Add the spanning-tree constraints. Return the root variables of fragments and of matched blobs."""
        problem = self.problem
        model = self.model
        cell_count = len(self.label_vars)
        depth = [model.new_int_var(0, cell_count, "") for _ in range(cell_count)]
        match = [model.new_int_var(0, len(problem.masks), "") for _ in range(cell_count)]
        membership_vars = defaultdict(list)  # Root and parent-edge variables, by (cell, label).
        fragments = []
        matched_roots = []
        for region, (cells, label) in enumerate(zip(problem.cells_of, problem.label_of, strict=True)):
            roots = [model.new_bool_var("") for _ in cells]
            model.add_at_most_one(roots)
            matched_roots += roots
            for cell, root in zip(cells, roots, strict=True):
                model.add_implication(root, self.label_vars[cell][label])
                model.add(match[cell] == region).only_enforce_if(root)
                membership_vars[cell, label].append(root)
        cells = np.arange(cell_count).reshape(problem.shape)
        for pair in sorted(reference_owners.find_adjacent_pairs(cells, problem.connectivity)):
            for label in sorted(
                self.label_vars[pair[0]].keys() & self.label_vars[pair[1]].keys() - problem.background
            ):
                pair_label_vars = [self.label_vars[cell][label] for cell in pair]
                model.add(match[pair[0]] == match[pair[1]]).only_enforce_if(pair_label_vars)
                for child, parent in (pair, pair[::-1]):
                    edge = model.new_bool_var("")
                    model.add_bool_and(pair_label_vars).only_enforce_if(edge)
                    model.add(depth[child] > depth[parent]).only_enforce_if(edge)
                    membership_vars[child, label].append(edge)
        for cell, label_vars in enumerate(self.label_vars):
            for label in sorted(label_vars.keys() - problem.background):
                fragments.append(model.new_bool_var(""))
                model.add_bool_or(fragments[-1], *membership_vars[cell, label]).only_enforce_if(
                    label_vars[label]
                )
        return fragments, matched_roots

    def compute_lower_bound(self, upper_bound, max_deterministic_time=3):
        """Return a lower bound on the violation count, and the best target below `upper_bound` or None."""
        self.model.add(self.violation_count < upper_bound)
        self.model.minimize(self.violation_count)
        solver = cp_model.CpSolver()
        solver.parameters.num_workers = 1
        solver.parameters.max_deterministic_time = max_deterministic_time
        status = solver.solve(self.model)
        if status == cp_model.INFEASIBLE:
            return upper_bound, None
        if status == cp_model.UNKNOWN:
            return 0, None
        flat_target = [
            next(label for label in label_vars if solver.value(label_vars[label]))
            for label_vars in self.label_vars
        ]
        return max(0, round(solver.best_objective_bound)), np.reshape(flat_target, self.problem.shape)
