//! Union-find with path halving. The root of a set is its smallest element.

use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::FallibleVec;

#[derive(Default)]
pub struct UnionFind {
    parents: Vec<u32>,
}

impl UnionFind {
    pub fn new(element_count: usize) -> Result<Self> {
        let mut union_find = Self::default();
        union_find.grow_to(element_count)?;
        Ok(union_find)
    }

    pub fn element_count(&self) -> usize {
        self.parents.len()
    }

    /// Adds singleton sets until there are `element_count` elements.
    pub fn grow_to(&mut self, element_count: usize) -> Result<()> {
        check_limit(MAX_COUNT, element_count, "regions")?;
        self.parents.try_extend(self.parents.len() as u32..element_count as u32)
    }

    #[inline]
    pub fn find(&mut self, mut element: u32) -> u32 {
        loop {
            let parent = self.parents[element as usize];
            if parent == element {
                return element;
            }
            let grandparent = self.parents[parent as usize];
            self.parents[element as usize] = grandparent;
            element = grandparent;
        }
    }

    /// Merges the sets of `a` and `b`, and returns the root of the union.
    #[inline]
    pub fn union(&mut self, a: u32, b: u32) -> u32 {
        let a = self.find(a);
        let b = self.find(b);
        self.parents[a.max(b) as usize] = a.min(b);
        a.min(b)
    }

    /// Replaces each of `elements` by its parent, which is in the same set and is usually its root.
    pub fn replace_by_parents(&self, elements: &mut [u32]) {
        for element in elements {
            *element = self.parents[*element as usize];
        }
    }

    /// Numbers the sets in order of their smallest element. Returns each element's set index and the set
    /// count.
    pub fn into_set_indices(mut self) -> (Vec<u32>, usize) {
        let mut set_count = 0;
        for element in 0..self.parents.len() {
            let parent = self.parents[element] as usize;
            self.parents[element] = if parent == element { set_count } else { self.parents[parent] };
            set_count += u32::from(parent == element);
        }
        (self.parents, set_count as usize)
    }
}
