//! Adjacency of runs and of rows.

/// Calls `link` for every pair of adjacent runs of two rows that may have the same label. `link` returns
/// whether their labels are equal. `a` and `b` are the end columns of each row's runs.
#[inline(always)]
pub fn link_rows(a: &[u32], b: &[u32], include_corners: bool, mut link: impl FnMut(usize, usize) -> bool) {
    let mut i = 0;
    let mut j = 0;
    loop {
        let end_a = a[i];
        let end_b = b[j];
        // Most rows match the previous row with slightly shifted boundaries, so advance in both rows.
        if link(i, j)
            && let (Some(&next_a), Some(&next_b)) = (a.get(i + 1), b.get(j + 1))
            && end_a < next_b
            && end_b < next_a
        {
            i += 1;
            j += 1;
            continue;
        }
        if end_a == end_b {
            if i + 1 == a.len() {
                return;
            }
            if include_corners {
                link(i + 1, j);
                link(i, j + 1);
            }
        }
        i += usize::from(end_a <= end_b);
        j += usize::from(end_b <= end_a);
    }
}

/// Calls `visit` for each earlier row adjacent to row `y` of plane `z`. Its arguments are a neighbor slot in
/// `0..4`, the row index, and whether runs that share only a corner are adjacent too.
#[inline(always)]
pub fn visit_previous_rows(
    [z, y]: [usize; 2],
    height: usize,
    connectivity: usize,
    mut visit: impl FnMut(usize, usize, bool),
) {
    let row = z * height + y;
    if y > 0 {
        visit(0, row - 1, connectivity > 1);
    }
    if z > 0 {
        visit(1, row - height, connectivity > 1);
        if connectivity > 1 {
            for (slot, adjacent_y) in [(2, y.wrapping_sub(1)), (3, y + 1)] {
                if adjacent_y < height {
                    visit(slot, (z - 1) * height + adjacent_y, connectivity > 2);
                }
            }
        }
    }
}
