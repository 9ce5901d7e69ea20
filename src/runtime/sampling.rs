//! Bounding work by looking at a part of it.

/// Up to `most` places, spread over `count`.
pub fn spread(count: usize, most: usize) -> Vec<usize> {
    let chosen = count.min(most);
    (0..chosen).map(|pick| pick * count / chosen).collect()
}
