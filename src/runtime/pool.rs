//! Thread pools that survive `fork`.
//!
//! Each call borrows a pool for itself, so a short call never queues behind a long one.

use std::sync::Mutex;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Idle pools, each with the process that owns its threads.
static IDLE: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());
const MAX_IDLE: usize = 4;

/// Calls `work` with a pool of `threads` threads, unless they cannot be started.
pub fn with_pool<T>(threads: usize, work: impl FnOnce(&ThreadPool) -> T) -> Option<T> {
    let process = std::process::id();
    // Never wait for the lock: after a fork, its holder may not exist.
    let idle = IDLE.try_lock().ok().and_then(|mut idle| {
        // An inherited pool has no threads, and even dropping it could wait on their locks.
        idle.extract_if(.., |(owner, _)| *owner != process).for_each(std::mem::forget);
        let at = idle.iter().position(|(_, pool)| pool.current_num_threads() == threads)?;
        Some(idle.remove(at).1)
    });
    let pool = match idle {
        Some(pool) => pool,
        None => ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("l1query-{number}"))
            .build()
            .ok()?,
    };
    let result = work(&pool);
    if let Ok(mut idle) = IDLE.try_lock() {
        if idle.len() == MAX_IDLE {
            idle.remove(0);
        }
        idle.push((process, pool));
    }
    Some(result)
}
