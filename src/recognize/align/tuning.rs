//! The numbers of alignment that change answers.

use serde::{Deserialize, Serialize};

/// How hard alignment tries, and what it charges for a pose. `make constants` searches for the defaults on half of the
/// people of each set, and `make bench SECTIONS=photographs` shows them on the other half.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// Added to a misfit for a window that is wholly outside its image, and in proportion for less. Without it, an image
    /// would gain by hiding what fits worst.
    pub hidden_cost: f32,
    /// An image is judged as it came, unless moving it lowers the least misfit by this for each pixel. Under a cover,
    /// a lucky pose gains a wrong label more than the right one leads by.
    pub gain_per_pixel: f32,
    /// This much is enough for any move.
    pub sure_gain: f32,
    /// No move is taken that ends on a misfit above this. Nothing then fits, so nothing shows the pose.
    pub most_misfit: f32,
    /// How far the starts are from the given pose, as a share of the window.
    pub start: f32,
    /// The directions of the shared wide template. The coarse one has twice as many. More follow more kinds of light.
    pub shared_rank: usize,
    /// The labels that pass the sieve of a large gallery.
    pub sieved: usize,
    /// The labels that are aligned to. More find more winners under a cover, and each takes time.
    pub listed: usize,
    /// The labels that are fitted to the image as it came, if none stands apart.
    pub listed_in_doubt: usize,
    /// Those that are then aligned to from the pose of the best so far.
    pub listed_again: usize,
    /// The most fits in following one template.
    pub fits: usize,
    /// A winner that leads by less than this factor is not trusted before the far leads have been tried.
    pub clear_gap: f32,
    /// The far leads that are followed at the wide grain.
    pub far_listed: usize,
    /// Those of them that go on to the fine one. Twice as many are followed at the coarse one.
    pub far_kept: usize,
    /// What the images of a label must gain in misfit: on average for all to move, and else each for itself.
    pub image_gains: [f32; 2],
    /// The same for labels among each other.
    pub label_gains: [f32; 2],
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            hidden_cost: 0.1,
            gain_per_pixel: 0.003,
            sure_gain: 0.08,
            most_misfit: 0.63,
            start: 0.1,
            shared_rank: 8,
            sieved: 32,
            listed: 5,
            listed_in_doubt: 12,
            listed_again: 5,
            fits: 3,
            clear_gap: 1.15,
            far_listed: 16,
            far_kept: 3,
            image_gains: [0.05, 0.12],
            label_gains: [0.04, 0.2],
        }
    }
}
