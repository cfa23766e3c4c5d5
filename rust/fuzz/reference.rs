//! Generates the cases of the reference comparison from libFuzzer's input bytes.

#![no_main]

#[path = "../core/tests/reference/mod.rs"]
mod reference;

const MAX_PIXELS: usize = 1500;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.iter().map(|&byte| usize::from(byte));
    let mut draw = |upper_bound| {
        bytes.by_ref().take(1 + usize::from(upper_bound > 256)).fold(0, |sum, byte| sum << 8 | byte)
            % upper_bound
    };
    match draw(4) {
        0 => reference::check_case::<u8>(&mut draw, MAX_PIXELS),
        1 => reference::check_case::<u16>(&mut draw, MAX_PIXELS),
        2 => reference::check_case::<u32>(&mut draw, MAX_PIXELS),
        _ => reference::check_case::<u64>(&mut draw, MAX_PIXELS),
    };
});
