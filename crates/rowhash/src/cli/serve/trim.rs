//! Keeps the process's memory near what it has in use, on Linux.
//!
//! The allocator keeps what is freed for a second, and for good if nothing else happens. It also puts each
//! thread's few small pages in huge ones. Both make queries quick, so they are given up only when they cost much.

use std::fs;

/// With huge pages a connection takes about four times the memory.
const CONNECTIONS_MAX: usize = 32;

// SAFETY: this is mimalloc's signature, and it may be called from any thread at any time.
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

pub struct Trimmer {
    budget_bytes: usize,
    /// `None` if they are not ours to turn on and off.
    has_huge_pages: Option<bool>,
}

impl Trimmer {
    pub fn new(budget_bytes: usize) -> Self {
        #[cfg(target_os = "linux")]
        let were_on = rustix::thread::transparent_huge_pages_are_disabled() == Ok(false);
        #[cfg(not(target_os = "linux"))]
        let were_on = false;
        Self { budget_bytes, has_huge_pages: were_on.then_some(true) }
    }

    /// To be called many times a second.
    pub fn round(&mut self, connections: usize) {
        let is_over = heap_bytes().is_some_and(|bytes| bytes > self.budget_bytes);
        if is_over {
            mi_collect(true);
        }
        let wanted = !is_over && connections <= CONNECTIONS_MAX;
        if let Some(has) = self.has_huge_pages.as_mut().filter(|has| **has != wanted) {
            *has = wanted;
            #[cfg(target_os = "linux")]
            let _ = rustix::thread::disable_transparent_huge_pages(!wanted);
        }
    }
}

/// Mapped files are left out, as they are of the budget.
fn heap_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: usize = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::thread::transparent_huge_pages_are_disabled as are_off;

    use super::*;

    #[test]
    fn a_crowd_turns_huge_pages_off_and_a_heap_over_budget_is_given_back() {
        let (were_off, mut ample) = (are_off(), Trimmer::new(usize::MAX));
        ample.round(CONNECTIONS_MAX + 1);
        assert_eq!(are_off(), Ok(true));
        ample.round(CONNECTIONS_MAX);
        assert_eq!(are_off(), were_off);

        let blocks = std::hint::black_box(vec![vec![1_u8; 8 << 20]; 16]);
        let held = heap_bytes().unwrap();
        drop(blocks);
        Trimmer::new(16 << 20).round(1);
        assert!(heap_bytes().unwrap() + (64 << 20) < held);
        assert_eq!(are_off(), Ok(true));
    }
}
