//! The connected components of the surplus. In each, rows outnumber columns by the number of unmatched rows.

use super::{Graph, Matching};
use crate::NONE;
use crate::base::error::Result;
use crate::base::memory;
use crate::base::union_find::UnionFind;

/// Components are numbered in order of their first row. A vertex outside the surplus has [`NONE`].
pub struct SurplusComponents {
    pub count: usize,
    pub row_components: Vec<u32>,
    pub column_components: Vec<u32>,
}

pub fn find_surplus_components(graph: &Graph, matching: &Matching) -> Result<SurplusComponents> {
    let rows =
        memory::collect((0..graph.row_count() as u32).filter(|&row| matching.in_surplus[row as usize]))?;
    let mut union_find = UnionFind::new(rows.len())?;
    let mut column_components = memory::filled(graph.column_count(), NONE)?;
    for (element, &row) in (0..).zip(&rows) {
        for &column in graph.neighbors(row) {
            let previous = std::mem::replace(&mut column_components[column as usize], element);
            if previous != NONE {
                union_find.union(previous, element);
            }
        }
    }
    let (set_indices, count) = union_find.into_set_indices();
    let mut row_components = memory::filled(graph.row_count(), NONE)?;
    for (&row, &component) in rows.iter().zip(&set_indices) {
        row_components[row as usize] = component;
    }
    for element in column_components.iter_mut().filter(|element| **element != NONE) {
        *element = set_indices[*element as usize];
    }
    Ok(SurplusComponents { count, row_components, column_components })
}
