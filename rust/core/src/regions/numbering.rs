//! Region numbering for `whole_labels`. No linking is needed, since a run's label determines its region.

use super::measure::set_first_pixels;
use super::{Region, Regions, Runs};
use crate::NONE;
use crate::base::error::Result;
use crate::base::memory::{self, FallibleVec, HashMap};
use crate::base::pixel::{Label, Pixel};
use crate::geometry::{Block, Layout};

/// The base-2 logarithm of the number of slots in the direct-mapped label cache.
const SLOT_BITS: u32 = 9;

/// A cached label, and the totals of its runs since it entered the cache.
#[derive(Clone, Copy)]
struct CacheSlot {
    label: Label,
    region: u32,
    last_run: u32,
    /// Every second run may be background. Two accumulators break that dependency chain.
    areas: [u64; 2],
}

pub struct Numbering {
    slots: Vec<CacheSlot>,
    region_of_label: HashMap<Label, u32>,
    regions: Regions,
}

#[inline(always)]
fn hash_to_slot(label: Label) -> usize {
    (label.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

impl Numbering {
    pub fn new() -> Result<Self> {
        // Each empty slot contains a label that hashes to another slot, so no lookup can match it.
        let mut slots =
            memory::filled(1 << SLOT_BITS, CacheSlot { label: 0, region: NONE, last_run: 0, areas: [0; 2] })?;
        slots[hash_to_slot(0)].label = 1;
        let mut region_of_label = HashMap::default();
        let initial_capacity = 200;
        region_of_label.try_reserve(initial_capacity)?;
        let regions = Regions {
            list: memory::with_capacity(initial_capacity)?,
            run_bounds: memory::with_capacity(initial_capacity)?,
        };
        Ok(Self { slots, region_of_label, regions })
    }

    /// Assigns a region to each run from `first_row` on. `last_pixels` has each run's last index in `stripe`.
    #[inline(never)]
    pub fn add_stripe<T: Pixel, const MEASURE_AREAS: bool>(
        &mut self,
        stripe: &[T],
        last_pixels: &[u32],
        runs: &mut Runs,
        first_row: usize,
    ) -> Result<()> {
        let first_run = runs.rows[first_row];
        let mut previous_last = u32::MAX;
        let Self { slots, region_of_label, regions } = self;
        let slots = &mut slots[..1 << SLOT_BITS];
        for (index, (region, &last)) in
            runs.regions[first_run as usize..].iter_mut().zip(last_pixels).enumerate()
        {
            let label = stripe[last as usize].into();
            let run = first_run + index as u32;
            let slot = &mut slots[hash_to_slot(label)];
            if slot.label != label {
                slot.replace(label, run, region_of_label, regions)?;
            }
            if MEASURE_AREAS {
                slot.areas[run as usize >> 1 & 1] += u64::from(last.wrapping_sub(previous_last));
            }
            *region = slot.region;
            slot.last_run = run;
            previous_last = last;
        }
        Ok(())
    }

    pub fn finish(self, runs: &Runs, layout: &Layout, block: Block) -> Regions {
        let Self { slots, mut regions, .. } = self;
        for region in 0..regions.list.len() {
            let slot = slots[hash_to_slot(regions.list[region].label)];
            if slot.region as usize == region {
                slot.flush_into(&mut regions);
            }
        }
        set_first_pixels(&mut regions, runs, layout, block);
        regions
    }
}

impl CacheSlot {
    fn flush_into(&self, regions: &mut Regions) {
        if let Some(region) = regions.list.get_mut(self.region as usize) {
            region.area += self.areas[0] + self.areas[1];
            regions.run_bounds[self.region as usize][1] = self.last_run;
        }
    }

    #[cold]
    fn replace(
        &mut self,
        label: Label,
        run: u32,
        region_of_label: &mut HashMap<Label, u32>,
        regions: &mut Regions,
    ) -> Result<()> {
        self.flush_into(regions);
        region_of_label.try_reserve(1)?;
        let region = *region_of_label.entry(label).or_insert(regions.list.len() as u32);
        if region as usize == regions.list.len() {
            regions.list.try_push(Region { label, area: 0, first_pixel: 0 })?;
            regions.run_bounds.try_push([run, run])?;
        }
        *self = Self { label, region, last_run: run, areas: [0; 2] };
        Ok(())
    }
}
