//! Requests transparent huge pages for large buffers on Linux, as `NumPy` does. This is the project's only
//! unsafe code.
//!
//! On maps with millions of regions, page faults otherwise take a fifth of the time.

#![expect(unsafe_code, reason = "an allocator has no safe interface")]

use std::alloc::{GlobalAlloc, Layout, System};

const MIN_HUGE_PAGE_BYTES: usize = 4 << 20;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advise_huge_pages(start: *mut u8, size: usize) -> *mut u8 {
    if size >= MIN_HUGE_PAGE_BYTES && !start.is_null() {
        // SAFETY: `MADV_HUGEPAGE` does not change memory contents, so it may also cover the rest of the first
        // and last page. Excluding them would split the mapping, which could then not grow in place.
        unsafe {
            let page_offset = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(start.wrapping_sub(page_offset).cast(), page_offset + size, libc::MADV_HUGEPAGE);
        }
    }
    start
}

// SAFETY: each method passes its arguments to the system's allocator, and returns its result.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advise_huge_pages(unsafe { System.realloc(start, layout, size) }, size)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}
