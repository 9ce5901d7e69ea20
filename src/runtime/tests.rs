use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::{Job, memory};
use crate::Error;

const COSTLY: usize = 1 << 30;

#[test]
fn results_and_the_first_error_come_in_order() {
    let job = Job::new(Some(3), None).unwrap();
    let nested =
        job.map(50, COSTLY, |at| job.map(2, COSTLY, |inner| Ok((2 * at + inner, job.free_threads())))).unwrap();
    assert_eq!((nested.concat(), job.free_threads()), (Vec::from_iter((0..100).map(|at| (at, 1))), 3));
    let failure = job.map(50, COSTLY, |at| if at % 10 == 7 { Err(Error::Invalid(at.to_string())) } else { Ok(()) });
    assert_eq!(failure.unwrap_err().to_string(), "7");
    assert!(Job::new(Some(0), None).is_err());
}

#[test]
fn an_observer_hears_progress_on_its_own_thread_and_can_stop_the_work() {
    let (caller, begun) = (std::thread::current().id(), AtomicUsize::new(0));
    let observer = |done: usize, total: usize| {
        assert_eq!((std::thread::current().id(), total), (caller, 100_000));
        done < 5
    };
    let job = Job::new(Some(2), Some(&observer)).unwrap();
    job.expect(100_000);
    let outcome = job.map(100_000, COSTLY, |_| {
        begun.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_millis(1));
        job.advance(1);
        Ok(())
    });
    assert!(matches!(outcome, Err(Error::Cancelled)) && begun.into_inner() < 50_000);
    assert!(matches!(
        job.uninterruptible(COSTLY, || std::thread::sleep(Duration::from_secs(5))),
        Err(Error::Cancelled)
    ));
}

#[test]
fn memory_that_is_refused_is_an_error() {
    assert!(matches!(memory::require_room(1 << 60, 8), Err(Error::OutOfMemory)));
    let greedy = |_| Ok(crate::linalg::Buffer::<f64>::zeros(1 << 56).len());
    let outcome = memory::catching(|| Job::new(Some(2), None)?.map(4, COSTLY, greedy));
    assert!(matches!(outcome, Ok(Err(Error::OutOfMemory))));
}
