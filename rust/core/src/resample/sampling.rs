//! Samples the source's regions on another grid, using only its runs.
//!
//! A [`RowSampler`] splits each band of cells into *segments*. A segment either lies within one region, and is
//! one run in every row of the band, or is mixed, and is sampled row by row.

use std::ops::Range;

use super::affine::AffineSampler;
use super::field::Field;
use super::field_sampler::FieldSampler;
use super::line::SourceAxis;
use crate::base::context::{CancellationToken, Context};
use crate::base::error::{MAX_COUNT, Result, check_limit};
use crate::base::memory::{self, FallibleVec};
use crate::base::pixel::Label;
use crate::geometry::{Grid, Layout};
use crate::regions::{Region, RegionMap, Runs};
use crate::rules::Rules;

/// The minimum number of sample rows in one parallel task.
const ROWS_PER_TASK: usize = 1 << 8;
/// The tasks per thread in one batch. Runs are concatenated after each batch, which bounds the temporary
/// memory.
const TASKS_PER_THREAD: usize = 16;

/// The mapping from samples to the source. Each variant has an entry for each logical axis of the source.
pub enum Mapping<'a> {
    Affine(Vec<SourceAxis>),
    Field {
        /// Its axes are the logical axes of the target.
        field: Field<'a>,
        source_shape: Vec<usize>,
        /// The largest distance of a sample from its cell's center, in pixels.
        radii: Vec<f64>,
    },
}

pub struct Sampling<'a> {
    /// The layout of the samples.
    pub layout: Layout,
    /// The cells, which divide the samples exactly.
    pub grid: &'a Grid,
    pub mapping: Mapping<'a>,
    /// The label of samples outside the source.
    pub fill: Label,
}

/// The sampler of one kind of mapping. Samples outside the source get the index after its last piece.
pub trait RowSampler: Sync {
    /// Appends the segments of the cells `band`, which cover all its samples inside the source.
    fn split_band(&self, band: [usize; 2], segments: &mut Segments) -> Result<()>;

    /// Writes the row of samples `row`, given the `segments` of its band.
    fn sample_row(&self, row: [usize; 2], segments: &[Segment], writer: &mut RowWriter) -> Result<()>;
}

impl Sampling<'_> {
    /// Returns the map of samples, and for each region of `source` whether any sample falls in it.
    ///
    /// Regions keep their order and their first pixel. Their areas are in samples.
    pub fn sample_regions(
        &self,
        source: &RegionMap,
        rules: &Rules,
        context: Context,
    ) -> Result<(RegionMap, Vec<bool>)> {
        let mut runs = self.sample_runs(&*self.make_sampler(source, context.cancellation)?, context)?;
        let mut areas = memory::zeroed::<u64>(source.regions.len() + 1)?;
        for (span, region) in (0..runs.row_count()).flat_map(|row| runs.iter_spans(row)) {
            areas[region as usize] += span.len() as u64;
        }
        let outside = Region { label: self.fill, area: 0, first_pixel: u64::MAX };
        let mut regions = Vec::new();
        let mut is_region = Vec::new();
        let mut compact_indices = Vec::new();
        for (index, (piece, &area)) in source.regions.iter().chain([&outside]).zip(&areas).enumerate() {
            compact_indices.try_push(regions.len())?;
            if area > 0 {
                regions.try_push(Region { area, ..*piece })?;
                is_region.try_push(index < source.region_count)?;
            }
        }
        // Renumber the runs in place, since a copy would double the memory.
        let (map, _) = RegionMap::new(self.layout, &regions, &is_region, rules, |new_indices| {
            for region in &mut runs.regions {
                *region = new_indices[compact_indices[*region as usize]];
            }
            Ok(runs)
        })?;
        let in_view = memory::collect(areas[..source.region_count].iter().map(|&area| area > 0))?;
        Ok((RegionMap { speck_count: source.speck_count, ..map }, in_view))
    }

    /// Returns the number of samples per cell along each memory axis.
    fn count_samples(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.layout.shape[axis] / self.grid.target.shape[axis])
    }

    fn make_sampler<'a>(
        &'a self,
        source: &'a RegionMap,
        cancellation: &CancellationToken,
    ) -> Result<Box<dyn RowSampler + 'a>> {
        let counts = self.count_samples();
        Ok(match &self.mapping {
            Mapping::Affine(axes) => {
                Box::new(AffineSampler::new(source, axes, &self.layout, counts, cancellation)?)
            }
            Mapping::Field { field, source_shape: shape, radii } => {
                let strides = self.layout.to_memory_order(&field.strides, 0);
                let field = Field { shape: self.grid.target.shape, strides, ..*field };
                match shape.len() {
                    1 => Box::new(FieldSampler::<1>::new(source, field, shape, radii, counts, cancellation)?),
                    2 => Box::new(FieldSampler::<2>::new(source, field, shape, radii, counts, cancellation)?),
                    _ => Box::new(FieldSampler::<3>::new(source, field, shape, radii, counts, cancellation)?),
                }
            }
        })
    }

    /// Returns the runs of all samples, with the region indices of the source.
    fn sample_runs(&self, sampler: &dyn RowSampler, context: Context) -> Result<Runs> {
        let row_count = self.layout.shape[0].saturating_mul(self.layout.shape[1]);
        check_limit(MAX_COUNT, row_count, "rows of samples")?;
        let mut runs = Runs::new(self.layout.shape)?;
        let layer_count = self.grid.target.shape[0];
        let layers_per_task = ROWS_PER_TASK.div_ceil(row_count / layer_count);
        let layers_per_batch = layers_per_task * TASKS_PER_THREAD * context.thread_count;
        for start in (0..layer_count).step_by(layers_per_batch) {
            let first_layers = (start..layer_count.min(start + layers_per_batch)).step_by(layers_per_task);
            let parts = context.parallel_map(first_layers, |first, context| {
                self.sample_layers(
                    first..layer_count.min(first + layers_per_task),
                    sampler,
                    context.cancellation,
                )
            })?;
            for part in parts {
                let run_offset = runs.ends.len();
                check_limit(MAX_COUNT, run_offset + part.ends.len(), "runs of equal samples")?;
                runs.rows.try_extend(part.rows[1..].iter().map(|&first| run_offset as u32 + first))?;
                runs.ends.try_extend(part.ends)?;
                runs.regions.try_extend(part.regions)?;
            }
        }
        Ok(runs)
    }

    /// Returns the runs of the samples in the `layers` of cells.
    fn sample_layers(
        &self,
        layers: Range<usize>,
        sampler: &dyn RowSampler,
        cancellation: &CancellationToken,
    ) -> Result<Runs> {
        let [_, height, width] = self.layout.shape;
        let [planes_per_layer, rows_per_band, _] = self.count_samples();
        let mut runs = Runs::new([layers.len() * planes_per_layer, height, width])?;
        let mut bands = memory::filled(self.grid.target.shape[1], Segments::default())?;
        for layer in layers {
            for (band, segments) in bands.iter_mut().enumerate() {
                segments.0.clear();
                sampler.split_band([layer, band], segments)?;
            }
            for plane in layer * planes_per_layer..(layer + 1) * planes_per_layer {
                cancellation.check()?;
                for row in 0..height {
                    let mut writer = RowWriter { runs: &mut runs, end: 0, region: 0 };
                    sampler.sample_row([plane, row], &bands[row / rows_per_band].0, &mut writer)?;
                    writer.close_run()?;
                    runs.rows.push(runs.ends.len() as u32);
                }
            }
        }
        Ok(runs)
    }
}

#[derive(Clone, Copy)]
pub struct Segment {
    /// The exclusive end, in samples.
    pub end: usize,
    /// The region of all its samples, or [`super::source::MIXED`].
    pub region: u32,
}

/// The segments of one band, from left to right.
#[derive(Clone, Default)]
pub struct Segments(Vec<Segment>);

impl Segments {
    /// Assigns `region` to the samples from the current end up to `end`.
    #[inline]
    pub fn extend(&mut self, region: u32, end: usize) -> Result<()> {
        match self.0.last_mut() {
            Some(last) if last.region == region => last.end = end,
            _ => self.0.try_push(Segment { end, region })?,
        }
        Ok(())
    }
}

/// Writes the runs of one row of samples. The last run stays open until [`Self::close_run`].
pub struct RowWriter<'a> {
    runs: &'a mut Runs,
    end: i64,
    region: u32,
}

impl RowWriter<'_> {
    /// Assigns `region` to the samples from the current end up to `end`, if there are any.
    #[inline]
    pub fn extend(&mut self, region: u32, end: i64) -> Result<()> {
        if end > self.end {
            if region != self.region && self.end > 0 {
                self.close_run()?;
            }
            self.region = region;
            self.end = end;
        }
        Ok(())
    }

    fn close_run(&mut self) -> Result<()> {
        self.runs.ends.try_push(self.end as u32)?;
        self.runs.regions.try_push(self.region)
    }
}
