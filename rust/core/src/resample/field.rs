//! A coordinate field: the position in the source of each cell's center.
//!
//! Between the centers the field is multilinear, and in the outer half of a border cell it is extrapolated. So
//! the cells tile the source without gaps. Its largest partial derivatives determine how many samples a cell
//! needs. A *discontinuity*, such as a wrap-around or the edge of a displacement field, is not a derivative.

use std::array::from_fn;

use crate::base::context::CancellationToken;
use crate::base::error::Result;

/// A step is a discontinuity if it exceeds this multiple of an adjacent step, and this number of pixels.
const DISCONTINUITY_RATIO: f64 = 4.0;

/// A position on each logical axis of the source, with pixel centers at integers.
pub type Point<const N: usize> = [f64; N];

/// A view of the coordinates. Its axes are padded to three with axes of length 1.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub values: &'a [f64],
    /// The stride between the coordinates of one point.
    pub component_stride: usize,
    pub shape: [usize; 3],
    pub strides: [usize; 3],
}

/// The linear interpolation between a cell and its neighbor along one axis.
#[derive(Clone, Copy)]
pub struct Tap {
    pub offset: usize,
    neighbor_offset: usize,
    neighbor_weight: f64,
}

impl Field<'_> {
    #[inline]
    pub fn load_point<const N: usize>(&self, offset: usize) -> Point<N> {
        from_fn(|component| self.values[offset + component * self.component_stride])
    }

    /// Returns the tap for the position `cell + fraction` along `axis`, where `fraction` is within ±0.5.
    #[inline]
    pub fn make_tap(&self, axis: usize, cell: usize, fraction: f64) -> Tap {
        let length = self.shape[axis];
        let (neighbor, neighbor_weight) = if fraction == 0.0 || length == 1 {
            (cell, 0.0)
        } else if cell == 0 || (fraction > 0.0 && cell + 1 < length) {
            (cell + 1, fraction)
        } else {
            (cell - 1, -fraction)
        };
        let stride = self.strides[axis];
        Tap { offset: cell * stride, neighbor_offset: neighbor * stride, neighbor_weight }
    }

    /// Interpolates along two axes. `offset` selects the cell along the third.
    #[inline(always)]
    pub fn interpolate<const N: usize>(&self, [outer, inner]: &[Tap; 2], offset: usize) -> Point<N> {
        let interpolate_inner = |offset: usize| {
            let point = self.load_point(offset + inner.offset);
            if inner.neighbor_offset == inner.offset {
                return point;
            }
            let neighbor = self.load_point(offset + inner.neighbor_offset);
            add_scaled(point, subtract(neighbor, point), inner.neighbor_weight)
        };
        let point = interpolate_inner(offset + outer.offset);
        if outer.neighbor_offset == outer.offset {
            return point;
        }
        let neighbor = interpolate_inner(offset + outer.neighbor_offset);
        add_scaled(point, subtract(neighbor, point), outer.neighbor_weight)
    }

    /// Returns the largest absolute partial derivatives, indexed by the field's axis and then the source's.
    ///
    /// It omits discontinuities, and points that are farther from the source than its own length.
    pub fn measure_derivatives(
        &self,
        source_shape: &[usize],
        cancellation: &CancellationToken,
    ) -> Result<[Vec<f64>; 3]> {
        match *source_shape {
            [x] => self.measure([x], cancellation),
            [y, x] => self.measure([y, x], cancellation),
            _ => self.measure::<3>(from_fn(|axis| source_shape[axis]), cancellation),
        }
    }

    /// Returns whether any of `step_count` points, from `offset` on and `point_stride` apart, differs by more than
    /// `limits` from the point `neighbor_stride` after it. Few rows do, and this test is vectorized.
    fn has_larger_step(
        &self,
        offset: usize,
        point_stride: usize,
        step_count: usize,
        neighbor_stride: usize,
        limits: &[f64],
    ) -> bool {
        limits.iter().enumerate().any(|(component, &limit)| {
            let values = &self.values[offset + component * self.component_stride..];
            let pairs = values.iter().zip(&values[neighbor_stride..]);
            let accumulate = |is_larger, (a, b): (&f64, &f64)| is_larger | ((b - a).abs() > limit);
            if point_stride <= 1 {
                pairs.take(step_count).fold(false, accumulate)
            } else {
                (0..step_count)
                    .map(|index| index * point_stride)
                    .map(|index| (&values[index], &values[index + neighbor_stride]))
                    .fold(false, accumulate)
            }
        })
    }

    fn measure<const N: usize>(
        &self,
        source_shape: [usize; N],
        cancellation: &CancellationToken,
    ) -> Result<[Vec<f64>; 3]> {
        let mut order = [0, 1, 2];
        order.sort_by_key(|&axis| (self.shape[axis] > 1, usize::MAX - self.strides[axis]));
        let mut maxima = [StepMaxima { source_shape, steps: [0.0; N] }; 3];
        // One pass in memory order covers the lines through the cell centers.
        for row in 0..self.shape[order[0]] * self.shape[order[1]] {
            cancellation.check_periodically(row)?;
            let mut cell = [0; 3];
            cell[order[0]] = row / self.shape[order[1]];
            cell[order[1]] = row % self.shape[order[1]];
            let row_offset: usize = (0..3).map(|axis| cell[axis] * self.strides[axis]).sum();
            for (axis, maxima) in maxima.iter_mut().enumerate() {
                let (length, stride) = (self.shape[axis], self.strides[axis]);
                let step_count = if axis == order[2] { length - 1 } else { self.shape[order[2]] };
                if cell[axis] + 1 == length
                    || !self.has_larger_step(
                        row_offset,
                        self.strides[order[2]],
                        step_count,
                        stride,
                        &maxima.steps,
                    )
                {
                    continue;
                }
                for column in 0..step_count {
                    let index = if axis == order[2] { column } else { cell[axis] };
                    let origin = row_offset + column * self.strides[order[2]] - index * stride;
                    maxima.add_step(index, length, |index| self.load_point(origin + index * stride));
                }
            }
        }
        // The lines on the faces of the grid are extrapolated, so their derivatives can be larger.
        for (axis, maxima) in maxima.iter_mut().enumerate() {
            let (length, stride) = (self.shape[axis], self.strides[axis]);
            let [first, second] = [1, 2].map(|shift| (axis + shift) % 3);
            for (face_axis, other_axis) in [(first, second), (second, first)] {
                let iter_faces = |axis: usize| {
                    let faces =
                        [self.make_tap(axis, 0, -0.5), self.make_tap(axis, self.shape[axis] - 1, 0.5)];
                    faces.into_iter().filter(|tap| tap.neighbor_weight != 0.0)
                };
                let centers = (0..self.shape[other_axis]).map(|cell| self.make_tap(other_axis, cell, 0.0));
                for other in centers.chain(iter_faces(other_axis)) {
                    for face in iter_faces(face_axis) {
                        for index in 0..length {
                            maxima.add_step(index, length, |cell| {
                                self.interpolate(&[face, other], cell * stride)
                            });
                        }
                    }
                }
            }
        }
        Ok(maxima.map(|maxima| maxima.steps.to_vec()))
    }
}

/// The largest steps between adjacent cells along one axis of the field.
#[derive(Clone, Copy)]
struct StepMaxima<const N: usize> {
    source_shape: [usize; N],
    steps: [f64; N],
}

impl<const N: usize> StepMaxima<N> {
    /// Adds the step from `index` to the next of the `length` points of a line, if there is one.
    #[inline]
    fn add_step(&mut self, index: usize, length: usize, get_point: impl Fn(usize) -> Point<N>) {
        if index + 1 == length {
            return;
        }
        let get_step = |index: usize| subtract(get_point(index + 1), get_point(index)).map(f64::abs);
        let step = get_step(index);
        if !(0..N).any(|axis| step[axis] > self.steps[axis]) {
            return;
        }
        let is_near_source = |point: Point<N>| {
            (0..N).all(|axis| {
                let length = self.source_shape[axis] as f64;
                (-length..2.0 * length).contains(&point[axis])
            })
        };
        let get_norm = |step: Point<N>| step.into_iter().fold(1.0, f64::max);
        let adjacent = [index.checked_sub(1), (index + 2 < length).then_some(index + 1)];
        let adjacent_steps = adjacent.into_iter().flatten().map(get_step).filter(is_finite);
        let min_adjacent_norm = adjacent_steps.map(get_norm).fold(f64::INFINITY, f64::min);
        if is_finite(&step)
            && get_norm(step) <= DISCONTINUITY_RATIO * min_adjacent_norm
            && (is_near_source(get_point(index)) || is_near_source(get_point(index + 1)))
        {
            self.steps = from_fn(|axis| self.steps[axis].max(step[axis]));
        }
    }
}

fn is_finite<const N: usize>(point: &Point<N>) -> bool {
    point.iter().all(|coordinate| coordinate.is_finite())
}

#[inline]
pub fn subtract<const N: usize>(a: Point<N>, b: Point<N>) -> Point<N> {
    from_fn(|axis| a[axis] - b[axis])
}

#[inline]
pub fn add_scaled<const N: usize>(point: Point<N>, step: Point<N>, scale: f64) -> Point<N> {
    from_fn(|axis| point[axis] + step[axis] * scale)
}
