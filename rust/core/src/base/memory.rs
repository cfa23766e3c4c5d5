//! Fallible allocation. The standard allocation functions would abort the Python interpreter on failure.
//!
//! Every buffer whose size depends on the input is allocated through this module.

use bytemuck::Zeroable;

use crate::base::error::{Error, Result};

const MAX_PREALLOCATION_BYTES: usize = 4 << 10;

pub type HashMap<K, V> = foldhash::HashMap<K, V>;

pub fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity)?;
    Ok(items)
}

pub fn filled<T: Clone>(length: usize, value: T) -> Result<Vec<T>> {
    let mut items = with_capacity(length)?;
    items.resize(length, value);
    Ok(items)
}

/// Allocates `length` zeroed elements. The operating system commits pages only on first access.
pub fn zeroed<T: Zeroable>(length: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(length).map_err(|()| Error::OutOfMemory)
}

pub fn collect<T>(source: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    // For a short list, repeated reallocation costs more than filling it, so preallocate the upper bound.
    let source = source.into_iter();
    let max_preallocation = MAX_PREALLOCATION_BYTES / size_of::<T>().max(1);
    let mut items = with_capacity(
        source.size_hint().1.filter(|&upper_bound| upper_bound <= max_preallocation).unwrap_or(0),
    )?;
    items.try_extend(source)?;
    Ok(items)
}

pub trait FallibleVec<T> {
    fn try_push(&mut self, item: T) -> Result<()>;
    fn try_extend(&mut self, source: impl IntoIterator<Item = T>) -> Result<()>;
    fn try_resize(&mut self, length: usize, value: T) -> Result<()>
    where
        T: Clone;

    /// Pads the vector with default values to at least `length` elements.
    fn try_grow_to(&mut self, length: usize) -> Result<()>
    where
        T: Clone + Default;
}

impl<T> FallibleVec<T> for Vec<T> {
    #[inline]
    fn try_push(&mut self, item: T) -> Result<()> {
        self.try_reserve(1)?;
        self.push(item);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, source: impl IntoIterator<Item = T>) -> Result<()> {
        let mut source = source.into_iter();
        let (lower_bound, upper_bound) = source.size_hint();
        self.try_reserve(lower_bound)?;
        if upper_bound == Some(lower_bound) {
            self.extend(source);
            Ok(())
        } else {
            source.try_for_each(|item| self.try_push(item))
        }
    }

    #[inline]
    fn try_resize(&mut self, length: usize, value: T) -> Result<()>
    where
        T: Clone,
    {
        self.try_reserve(length.saturating_sub(self.len()))?;
        self.resize(length, value);
        Ok(())
    }

    #[inline]
    fn try_grow_to(&mut self, length: usize) -> Result<()>
    where
        T: Clone + Default,
    {
        if self.len() < length {
            self.try_resize(length.next_multiple_of(1024), T::default())
        } else {
            Ok(())
        }
    }
}
