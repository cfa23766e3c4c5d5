//! Compares the overlap kernels with scalar counting, on the widest and the narrowest SIMD level.

use std::collections::BTreeMap;

use fearless_simd::Level as SimdLevel;
use matchdown_core::base::context::{CancellationToken, Context};
use matchdown_core::base::pixel::Encoding;
use matchdown_core::metrics::{ContingencyTable, count_foreground};

#[test]
fn contingency_table_matches_reference_counts() {
    let cancellation = CancellationToken::never();
    let mut rng = fastrand::Rng::with_seed(0);
    for length in [0, 1, 63, 64, 65, 129, 200_001] {
        let truth: Vec<u8> = (0..length).map(|_| rng.u8(..100).saturating_sub(30)).collect();
        let pred: Vec<u64> = (0..length).map(|index| (index / 7 % 90) << 57).collect();
        let mut expected = BTreeMap::new();
        for (&truth, &pred) in truth.iter().zip(&pred) {
            *expected.entry((u64::from(truth), pred)).or_insert(0) += 1;
        }
        let both = truth.iter().zip(&pred).filter(|&(&truth, &pred)| truth != 0 && pred != 0).count();
        for (simd, thread_count) in [(SimdLevel::new(), 3), (SimdLevel::baseline(), 1)] {
            let context = Context { simd, ..Context::new(thread_count, &cancellation) };
            let table = ContingencyTable::new(&truth, &pred, [Encoding::UNSIGNED; 2], context).unwrap();
            let labels = (table.rows.iter().zip(&table.columns))
                .map(|(&row, &column)| (table.true_labels[row as usize], table.pred_labels[column as usize]));
            assert!(labels.zip(table.pixels.iter().copied()).eq(expected.clone()));
            assert_eq!(count_foreground(&truth, &pred, context).unwrap().both, both as u64);
        }
    }
}
