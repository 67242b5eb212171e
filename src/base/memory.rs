//! Hints to the kernel and the processor about large arrays. None of them changes a result.

/// Makes room for `additional` elements, on huge pages if the vector is large. Page faults and
/// TLB misses would otherwise take a large part of a run.
#[inline(always)]
pub(crate) fn reserve_large<T>(vector: &mut Vec<T>, additional: usize) {
    if vector.capacity() - vector.len() < additional {
        vector.reserve(additional);
        advise_huge_pages(vector.as_ptr().addr(), vector.capacity() * size_of::<T>());
    }
}

/// `vec![value; length]`, on huge pages if it is large.
pub(crate) fn large_vec<T: Clone>(value: T, length: usize) -> Vec<T> {
    let mut vector = Vec::new();
    reserve_large(&mut vector, length);
    vector.resize(length, value);
    vector
}

/// A vector of zeros, whose pages the kernel supplies when they are first touched.
pub(crate) fn large_zeroed<T: Clone + From<u8>>(length: usize) -> Vec<T> {
    let vector = vec![T::from(0); length];
    advise_huge_pages(vector.as_ptr().addr(), length * size_of::<T>());
    vector
}

#[cfg(target_os = "linux")]
pub(crate) fn advise_huge_pages(address: usize, length: usize) {
    const PAGE: usize = 4096;
    if length >= 4 << 20 {
        // Covers whole pages, because advice on a part splits the mapping, which then cannot
        // grow in place.
        let start = address / PAGE * PAGE;
        let pages = std::ptr::without_provenance_mut(start);
        // SAFETY: this advice alters neither contents nor validity, and a refusal is harmless.
        unsafe { libc::madvise(pages, address + length - start, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn advise_huge_pages(_address: usize, _length: usize) {}

/// Starts loading `slice[index]` into the cache. An index out of range does nothing.
#[inline(always)]
pub(crate) fn prefetch<T>(slice: &[T], index: usize) {
    prefetch_line(mapped_address(slice, index));
}

/// As [`prefetch`], for an element that fills several cache lines.
#[inline(always)]
pub(crate) fn prefetch_whole<T>(slice: &[T], index: usize) {
    let start = mapped_address(slice, index);
    (0..size_of::<T>().div_ceil(64)).for_each(|line| prefetch_line(start.wrapping_add(64 * line)));
}

/// The address of `slice[index]`, or else a harmless one. To prefetch an address that is not mapped
/// costs a walk through the page tables every time.
#[inline(always)]
fn mapped_address<T>(slice: &[T], index: usize) -> *const i8 {
    static HARMLESS: [i8; 256] = [0; 256];
    let element = slice.as_ptr().wrapping_add(index).cast();
    std::hint::select_unpredictable(index < slice.len(), element, HARMLESS.as_ptr())
}

#[inline(always)]
fn prefetch_line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch instruction reads nothing that the program sees and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
