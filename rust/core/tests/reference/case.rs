//! A generated test case: a map with its grid and options.

use fearless_simd::Level as Simd;
use matchdown_core::base::context::{CancellationToken, Context};
use matchdown_core::base::pixel::{Encoding, Pixel};
use matchdown_core::geometry::{Axis, Grid, Layout};
use matchdown_core::pipeline::{Job, Level};
use matchdown_core::rules::{Preserve, Rules};

pub struct Case<T> {
    pub shape: [usize; 3],
    pub axes: [Axis; 3],
    /// In C order.
    pub pixels: Vec<T>,
    pub rules: Rules,
}

pub fn iter_positions(shape: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..shape.iter().product())
        .map(move |i: usize| [i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]])
}

pub fn ravel_index(shape: [usize; 3], [z, y, x]: [usize; 3]) -> usize {
    (z * shape[1] + y) * shape[2] + x
}

fn transpose<T: Copy>(values: &[T], shape @ [depth, height, width]: [usize; 3]) -> Vec<T> {
    iter_positions([width, height, depth]).map(|[x, y, z]| values[ravel_index(shape, [z, y, x])]).collect()
}

impl<T: Pixel> Case<T> {
    pub fn new(draw: &mut impl FnMut(usize) -> usize, max_pixels: usize) -> Self {
        // Rows may be long enough to span several vectors of cells.
        let max_width = [8, 70, 600, 2500][draw(4)].min(max_pixels);
        let is_2d = draw(2) == 0;
        let width = 1 + draw(max_width);
        let height = if is_2d { 1 } else { 1 + draw((max_pixels / width).min(12)) };
        let shape = [1 + draw((max_pixels / width / height).min(40)), height, width];
        let is_fractional = draw(4) == 3;
        let is_shifted = draw(6) == 5;
        let axes = shape.map(|pixels| match [1, 2, 2, 2, 3, 4, 4, 5, 8, 16, 70][draw(11)] {
            _ if is_fractional => Axis::with_cell_count(pixels, 1 + draw(pixels)),
            factor if is_shifted => Axis::with_shifted_factor(pixels, factor, draw(factor)),
            factor => Axis::with_factor(pixels, factor),
        });
        // Labels differ in their low bits, their high bits or both.
        let high_bit_shift = 8 * size_of::<T>() - 2;
        let label_count = [2, 3, 6, 40][draw(4)];
        let labels: Vec<u64> =
            (0..label_count).map(|_| draw(16) as u64 | (draw(4) as u64) << high_bit_shift).collect();
        let mut background = labels[..draw(label_count.min(20))].to_vec();
        background.sort_unstable();
        background.dedup();
        let mut rules = Rules {
            encoding: if draw(2) == 0 { Encoding::UNSIGNED } else { Encoding::signed(size_of::<T>()) },
            ignore: background[..[0, 0, 0, 1, 2][draw(5)].min(background.len())].to_vec(),
            background,
            ranks: vec![(labels[label_count - 1], draw(3) as u32)],
            default_rank: 1,
            large_first: draw(3) < 2,
            whole_labels: draw(3) == 2,
            connectivity: 1 + draw(3),
            min_area: [None, None, Some(1), Some(3)][draw(4)],
            even_ties: draw(3) < 2,
            max_changed: [None, None, None, None, None, Some(0.0), Some(0.05)][draw(7)],
            intact: draw(8) == 7,
            kappa: [0.0, 0.0, 0.25, 0.5][draw(4)],
            repair: draw(8) == 7,
            preserve: [Preserve::Regions, Preserve::Regions, Preserve::Area, Preserve::Auto][draw(4)],
        };
        if rules.preserve == Preserve::Area {
            rules.kappa = 0.0;
            rules.max_changed = None;
        }
        let size = shape.iter().product();
        let max_run_length = [2, 12, 80, 900][draw(4)];
        let mut pixels = Vec::new();
        while pixels.len() < size {
            let copy_distance = [width, width, height * width, width + 1, width - 1, 0][draw(6)];
            let label = T::from_label(labels[draw(label_count)]);
            let length = if copy_distance == 0 {
                1 + draw(max_run_length.min(40))
            } else {
                max_run_length - draw(max_run_length)
            };
            for offset in pixels.len()..size.min(pixels.len() + length) {
                pixels.push(if (1..=offset).contains(&copy_distance) {
                    pixels[offset - copy_distance]
                } else {
                    label
                });
            }
        }
        Self { shape, axes, pixels, rules }
    }

    /// Calls `write`, and returns the target that it wrote, in C order, together with its result.
    pub fn run<R>(
        &self,
        simd: Simd,
        thread_count: usize,
        is_fortran: bool,
        write: impl Fn(Job<T>, Level<T>) -> R,
    ) -> (Vec<T>, R) {
        let layout = &Layout::new(&self.shape, is_fortran).unwrap();
        let cancellation = &CancellationToken::never();
        let grid = &Grid::new(layout, &self.axes).unwrap();
        let pixels = &if is_fortran { transpose(&self.pixels, self.shape) } else { self.pixels.clone() };
        let mut target = vec![T::default(); grid.target.size()];
        let job =
            Job { pixels, layout, rules: &self.rules, context: Context { simd, thread_count, cancellation } };
        let result = write(job, Level { grid, target: &mut target });
        let [depth, height, width] = self.axes.map(|axis| axis.cell_count);
        (if is_fortran { transpose(&target, [width, height, depth]) } else { target }, result)
    }
}
