//! Compares the fast paths with the reference implementation, on every SIMD level that this CPU supports.

mod reference;

use matchdown_core::base::pixel::Pixel;

fn check_seeded_cases<T: Pixel>() {
    let verified_cases = (0..250).filter(|&seed| {
        let mut rng = fastrand::Rng::with_seed(8 * seed + size_of::<T>() as u64);
        // One case in 50 spans several stripes.
        let max_pixels = if seed % 50 == 0 { 400_000 } else { 6000 };
        reference::check_case::<T>(&mut |upper_bound| rng.usize(..upper_bound), max_pixels)
    });
    assert!(verified_cases.count() > 100);
}

#[test]
fn core_matches_reference_for_u8() {
    check_seeded_cases::<u8>();
}

#[test]
fn core_matches_reference_for_u16() {
    check_seeded_cases::<u16>();
}

#[test]
fn core_matches_reference_for_u32() {
    check_seeded_cases::<u32>();
}

#[test]
fn core_matches_reference_for_u64() {
    check_seeded_cases::<u64>();
}
