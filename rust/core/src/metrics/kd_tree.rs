//! Nearest-neighbor distances from pixels to a set of pixels.
//!
//! This is a k-d tree (Bentley, 1975). Each bounding box is split at the midpoint of its longest side until a
//! leaf has few points, and a search skips every box that is no nearer than the best point so far. For n
//! points in a map of N pixels, building takes O(n log N) time, and a search near the set about O(log N).
//! Unlike that of a distance transform, the cost does not depend on the empty space between objects.

use std::ops::Range;

use crate::base::context::CancellationToken;
use crate::base::error::Result;
use crate::base::memory::FallibleVec;

/// Integer pixel coordinates, so that equal offsets give exactly equal distances.
pub type Point = [i32; 3];

const MAX_LEAF_POINTS: usize = 32;

struct Node {
    /// The minimum corner of the bounding box of the node's points. `high` is the maximum corner.
    low: Point,
    high: Point,
    span: Range<usize>,
    /// The index of the first of two consecutive child nodes, or 0 for a leaf.
    children: usize,
}

impl Node {
    fn new_leaf(points: &[Point], span: Range<usize>) -> Self {
        let mut low = [i32::MAX; 3];
        let mut high = [0; 3];
        for point in &points[span.clone()] {
            for axis in 0..3 {
                low[axis] = low[axis].min(point[axis]);
                high[axis] = high[axis].max(point[axis]);
            }
        }
        Self { low, high, span, children: 0 }
    }

    #[inline]
    fn clamp_point(&self, point: Point) -> Point {
        std::array::from_fn(|axis| point[axis].max(self.low[axis]).min(self.high[axis]))
    }
}

pub struct KdTree {
    points: Vec<Point>,
    /// The root is at index 0.
    nodes: Vec<Node>,
    /// The pixel size along each axis.
    spacing: [f64; 3],
    /// The smallest squared distance between two distinct pixels. A search that reaches it stops.
    min_squared_distance: f64,
}

/// The nearest point found so far, and its squared distance.
struct Nearest {
    point: Point,
    squared_distance: f64,
}

impl KdTree {
    /// Builds the tree. `points` must be nonempty and distinct.
    pub fn new(points: Vec<Point>, spacing: [f64; 3], cancellation: &CancellationToken) -> Result<Self> {
        let nodes = vec![Node::new_leaf(&points, 0..points.len())];
        let min_spacing = spacing[0].min(spacing[1]).min(spacing[2]);
        let mut tree = Self { points, nodes, spacing, min_squared_distance: min_spacing * min_spacing };
        tree.split(0, cancellation)?;
        Ok(tree)
    }

    fn split(&mut self, node: usize, cancellation: &CancellationToken) -> Result<()> {
        let Node { low, high, span: Range { start, end }, .. } = self.nodes[node];
        cancellation.check_periodically(node)?;
        if end - start <= MAX_LEAF_POINTS {
            return Ok(());
        }
        let side_length = |axis: usize| f64::from(high[axis] - low[axis]) * self.spacing[axis];
        let axis = (1..3)
            .fold(0, |longest, axis| if side_length(axis) > side_length(longest) { axis } else { longest });
        let middle = low[axis].midpoint(high[axis]);
        let mut split_index = start;
        // Swapping unconditionally avoids an unpredictable branch.
        for offset in start..end {
            let is_low = self.points[offset][axis] <= middle;
            self.points.swap(split_index, offset);
            split_index += usize::from(is_low);
        }
        let children = self.nodes.len();
        self.nodes[node].children = children;
        self.nodes.try_extend(
            [start..split_index, split_index..end].map(|span| Node::new_leaf(&self.points, span)),
        )?;
        self.split(children, cancellation)?;
        self.split(children + 1, cancellation)
    }

    /// Writes the nearest-neighbor distance of each of `queries`, none of which may be in the tree.
    pub fn query_distances(&self, queries: &[Point], distances: &mut [f64]) {
        let mut point = self.points[0];
        for (&query, distance) in queries.iter().zip(distances) {
            // Queries are in row order, so the previous result is a tight initial bound that prunes most
            // boxes.
            let mut nearest = Nearest { point, squared_distance: self.squared_distance(query, point) };
            self.search(&self.nodes[0], query, &mut nearest);
            point = nearest.point;
            *distance = nearest.squared_distance.sqrt();
        }
    }

    fn search(&self, node: &Node, query: Point, nearest: &mut Nearest) {
        if node.children == 0 {
            for &point in &self.points[node.span.clone()] {
                let squared_distance = self.squared_distance(query, point);
                if squared_distance < nearest.squared_distance {
                    *nearest = Nearest { point, squared_distance };
                }
            }
            return;
        }
        let children = &self.nodes[node.children..node.children + 2];
        let box_distance = |child: &Node| self.squared_distance(query, child.clamp_point(query));
        let box_distances = [box_distance(&children[0]), box_distance(&children[1])];
        let nearer = usize::from(box_distances[1] < box_distances[0]);
        for child in [nearer, 1 - nearer] {
            if box_distances[child] < nearest.squared_distance
                && self.min_squared_distance < nearest.squared_distance
            {
                self.search(&children[child], query, nearest);
            }
        }
    }

    #[inline]
    fn squared_distance(&self, from: Point, to: Point) -> f64 {
        let squared_difference =
            |axis: usize| (f64::from(from[axis] - to[axis]) * self.spacing[axis]).powi(2);
        squared_difference(0) + squared_difference(1) + squared_difference(2)
    }
}
