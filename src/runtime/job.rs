//! The context of one call.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::memory;
use super::pool::with_pool;
use crate::error::require;
use crate::{Error, Result, limits};

/// Hears `(done, total)` on the thread that made the job, and returns whether to go on.
pub type Observer<'a> = &'a (dyn Fn(usize, usize) -> bool + Sync);

const REPORT_EVERY: Duration = Duration::from_millis(50);
/// Work, in matrix entries visited, that is worth waking another thread for.
const PARALLEL_WORK: usize = 400_000;
/// Work that takes a hundred times as long as a check.
const CHECKED_WORK: usize = 1 << 16;
/// Work that may take a tenth of a second.
const LONG_WORK: usize = 100_000_000;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The `threads` that were asked for, if they are within the limit, or else one for each core.
pub fn thread_count(threads: Option<usize>) -> Result<usize> {
    let (threads, most) = (threads.unwrap_or_else(|| (*CORES).min(limits::THREADS)), limits::THREADS);
    require!((1..=most).contains(&threads), "threads must be from 1 to {most}, not {threads}");
    Ok(threads)
}

/// How many threads a call may use, how far it is, and whether it should stop.
pub struct Job<'a> {
    threads: usize,
    observer: Option<Observer<'a>>,
    caller: ThreadId,
    started: Instant,
    next_report_micros: AtomicU64,
    done: AtomicUsize,
    total: AtomicUsize,
    cancelled: AtomicBool,
    /// The count of failed allocations when the job began.
    shortages: usize,
    /// Set while a parallel loop has the threads, so that loops inside it stay sequential.
    fanned_out: AtomicBool,
}

impl<'a> Job<'a> {
    /// A job on `threads` threads, or on every core.
    pub fn new(threads: Option<usize>, observer: Option<Observer<'a>>) -> Result<Self> {
        Ok(Self { threads: thread_count(threads)?, observer, ..Self::sequential() })
    }

    /// A job on the calling thread that nobody watches.
    pub fn sequential() -> Self {
        Self {
            threads: 1,
            observer: None,
            caller: thread::current().id(),
            started: Instant::now(),
            next_report_micros: AtomicU64::new(REPORT_EVERY.as_micros() as u64),
            done: AtomicUsize::new(0),
            total: AtomicUsize::new(0),
            cancelled: AtomicBool::new(false),
            shortages: memory::shortages(),
            fanned_out: AtomicBool::new(false),
        }
    }

    /// The threads that a loop started now could use.
    pub fn free_threads(&self) -> usize {
        if self.fanned_out.load(Relaxed) { 1 } else { self.threads }
    }

    /// Adds `units` to the work to be done.
    pub fn expect(&self, units: usize) {
        self.total.fetch_add(units, Relaxed);
    }

    /// Records that `units` of the expected work are done.
    pub fn advance(&self, units: usize) {
        self.done.fetch_add(units, Relaxed);
    }

    /// The units of work expected.
    pub fn total(&self) -> usize {
        self.total.load(Relaxed)
    }

    /// Fails if the job was cancelled, or memory ran out. Long loops call it at least every few milliseconds.
    pub fn check(&self) -> Result<()> {
        if memory::shortages() != self.shortages {
            return Err(Error::OutOfMemory);
        }
        if let Some(observer) = self.observer {
            let now = self.started.elapsed();
            if now.as_micros() as u64 >= self.next_report_micros.load(Relaxed)
                && thread::current().id() == self.caller
                && !self.cancelled.load(Relaxed)
            {
                if !observer(self.done.load(Relaxed), self.total()) {
                    self.cancelled.store(true, Relaxed);
                }
                self.next_report_micros.store((self.started.elapsed() + REPORT_EVERY).as_micros() as u64, Relaxed);
            }
        }
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// [`Job::check`] before a step that visits `entries` of a matrix, unless reading the clock would slow that.
    #[inline(always)]
    pub fn check_if_large(&self, entries: usize) -> Result<()> {
        if entries > CHECKED_WORK { self.check() } else { Ok(()) }
    }

    /// `task(0), …, task(count − 1)`, in parallel if that pays when each visits about `cost` matrix
    /// entries. Of several failures, the first in that order is returned.
    pub fn map<T: Send>(&self, count: usize, cost: usize, task: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
        // Small tasks go in runs, so that the clock and the shared counter are not what takes the time.
        let run = (PARALLEL_WORK / 4 / cost.max(1)).clamp(1, count.max(1));
        let helpers = self.threads.min(count.div_ceil(run)).saturating_sub(1);
        let perform = |start: usize, results: &mut Vec<T>| -> Result<()> {
            self.check()?;
            for at in start..count.min(start + run) {
                results.push(task(at)?);
                if memory::shortages() != self.shortages {
                    return Err(Error::OutOfMemory);
                }
            }
            Ok(())
        };
        memory::require_room(count, 2 * size_of::<T>())?;
        let mut results = Vec::with_capacity(count);
        if helpers == 0 || count.saturating_mul(cost) < PARALLEL_WORK || self.fanned_out.swap(true, Relaxed) {
            (0..count).step_by(run).try_for_each(|start| perform(start, &mut results))?;
            return Ok(results);
        }

        let next = AtomicUsize::new(0);
        let take_runs = || {
            let mut runs = Vec::new();
            loop {
                let start = next.fetch_add(run, Relaxed);
                if start >= count {
                    return runs;
                }
                let mut results = Vec::with_capacity(run);
                // An error stops the other threads, as unwinding would not.
                let outcome = memory::catching(|| perform(start, &mut results));
                let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| results);
                if outcome.is_err() {
                    next.fetch_max(count, Relaxed);
                }
                runs.push((start, outcome));
            }
        };
        let runs = with_pool(self.threads - 1, |pool| {
            pool.in_place_scope(|scope| {
                let (sender, receiver) = mpsc::channel();
                for _ in 0..helpers {
                    let (sender, take_runs) = (sender.clone(), &take_runs);
                    scope.spawn(move |_| drop(sender.send(take_runs())));
                }
                drop(sender);
                let mut runs = take_runs();
                // The caller keeps watch until the helpers finish: only it can hear a signal.
                loop {
                    match receiver.recv_timeout(REPORT_EVERY) {
                        Ok(more) => runs.extend(more),
                        Err(mpsc::RecvTimeoutError::Timeout) => drop(self.check()),
                        Err(mpsc::RecvTimeoutError::Disconnected) => return runs,
                    }
                }
            })
        });
        // Where the system has no room for more threads, this one does it all.
        let mut runs = runs.unwrap_or_else(take_runs);
        self.fanned_out.store(false, Relaxed);
        self.check()?;
        runs.sort_unstable_by_key(|run| run.0);
        for (_, outcome) in runs {
            results.extend(outcome?);
        }
        Ok(results)
    }

    /// [`Job::map`] over parts that each task may change.
    pub fn map_parts<P: Send, T: Send>(
        &self,
        parts: impl Iterator<Item = P>,
        cost: usize,
        task: impl Fn(usize, &mut P) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let parts: Vec<Mutex<P>> = parts.map(Mutex::new).collect();
        self.map(parts.len(), cost, |at| task(at, &mut parts[at].lock().expect("each part is locked once")))
    }

    /// Runs library code that never checks for cancellation. If it will take long, it runs on a thread
    /// of its own, which a cancelled job leaves to finish unheard.
    pub fn uninterruptible<T: Send + 'static>(
        &self,
        work: usize,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if work < LONG_WORK {
            return Ok(task());
        }
        let (sender, receiver) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || drop(sender.send(task()))).map_err(|_| Error::OutOfMemory)?;
        loop {
            match receiver.recv_timeout(REPORT_EVERY) {
                Ok(result) => return Ok(result),
                Err(mpsc::RecvTimeoutError::Timeout) => self.check()?,
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(thread.join().expect_err("it sent nothing"))
                }
            }
        }
    }
}
