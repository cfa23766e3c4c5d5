//! Augments along paths of reduced cost 0 that are longer than the breadth-first ones, as in the matching
//! algorithm of Pothen and Fan. This saves up to half of the phases of [`super::flow`] where many costs are equal.

use super::residual::{ResidualGraph, SATURATED};
use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec};

/// Searches backwards from each deficit among `unbalanced`. Cursors only advance, so the time is linear.
pub fn augment_depth_first(
    graph: &mut ResidualGraph,
    unbalanced: &[u32],
    potential_of: impl Fn(u32) -> i64,
    cancellation: &CancellationToken,
) -> Result<()> {
    let node_count = graph.network.excess.len();
    let mut cursors = memory::collect((0..node_count as u32).map(|node| graph.link_range(node).start))?;
    // True for the nodes of the current path, and for those from which no excess was reachable.
    let mut is_blocked = memory::filled(node_count, false)?;
    let mut path = Vec::new();
    let mut step_count = 0;
    for &deficit in unbalanced {
        let mut node = deficit;
        while graph.network.excess[deficit as usize] < 0 {
            step_count += 1;
            cancellation.check_periodically(step_count)?;
            if graph.network.excess[node as usize] > 0 {
                for head in path.drain(..) {
                    is_blocked[head as usize] = false;
                    graph.push_unit(cursors[head as usize], head);
                    cursors[head as usize] += 1;
                }
                node = deficit;
                continue;
            }
            is_blocked[node as usize] = true;
            let potential = potential_of(node);
            let end = graph.link_range(node).end;
            let cursor = &mut cursors[node as usize];
            let is_admissible = |&index: &u32| {
                let link = graph.links[index as usize];
                link.cost != SATURATED
                    && i64::from(link.cost) + potential_of(link.tail) == potential
                    && !is_blocked[link.tail as usize]
            };
            *cursor = (*cursor..end).find(is_admissible).unwrap_or(end);
            if *cursor < end {
                path.try_push(node)?;
                node = graph.links[*cursor as usize].tail;
            } else if let Some(previous) = path.pop() {
                node = previous;
            } else {
                break;
            }
        }
    }
    Ok(())
}
