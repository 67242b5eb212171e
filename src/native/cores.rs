//! Keeps ranks on cores of their own. Threads that start or wake together often share one, and
//! then take turns at every message.

/// The cores that this thread may use, starting at the one that it is on, so that two runs on a
/// large machine seldom meet.
#[cfg(target_os = "linux")]
pub(super) fn allowed() -> Vec<usize> {
    // SAFETY: a set of cores is plain bits, and each call is given its true size and range.
    let (mut cores, current) = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &raw mut set);
        let cores = (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set));
        (cores.collect::<Vec<_>>(), libc::sched_getcpu() as usize)
    };
    let first = cores.iter().position(|&core| core == current).unwrap_or(0);
    cores.rotate_left(first);
    cores
}

/// Keeps this thread on some of the [`allowed`] cores. With none, it stays as it is.
#[cfg(target_os = "linux")]
pub(super) fn confine(cores: &[usize]) {
    // SAFETY: as in `allowed`. A refusal leaves the thread where it may run anyway.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &raw const set);
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn allowed() -> Vec<usize> {
    Vec::new()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn confine(_cores: &[usize]) {}
