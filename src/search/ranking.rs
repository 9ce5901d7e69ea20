//! Ordering distances so that rounding never decides.

/// Distances within this share of the values that they are summed from tie, and below it they are 0.
const TIE: f64 = 1e-14;

/// A subspace's position in its gallery, and its distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub at: usize,
    pub distance: f64,
}

/// The rule for ties between one query's net distances.
#[derive(Clone, Copy)]
pub struct Ties {
    /// The ℓ¹ norm of the query, without its spikes.
    pub norm: f64,
    /// The net distance of a subspace that holds the query: minus the spikes' total.
    pub floor: f64,
}

impl Ties {
    /// How far above `net` a distance still ties with it. The part of the spikes that is fitted adds its rounding.
    pub fn tolerance(self, net: f64) -> f64 {
        TIE * self.norm - TIE * net.min(0.0)
    }

    /// Sorts `hits` by their net distances, and makes those whole. One that ties with 0, or with the least that is
    /// left, becomes equal to it. Ties go in order of position.
    pub fn rank(self, hits: &mut [Hit]) {
        hits.sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance));
        let (mut leader, mut rest) = (self.floor, hits);
        while !rest.is_empty() {
            let reach = leader + self.tolerance(leader);
            let (tied, later) = rest.split_at_mut(rest.iter().take_while(|hit| hit.distance <= reach).count());
            tied.iter_mut().for_each(|hit| hit.distance = leader - self.floor);
            tied.sort_unstable_by_key(|hit| hit.at);
            (leader, rest) = (later.first().map_or(leader, |hit| hit.distance), later);
        }
    }

    /// Changes net `distances` as [`Ties::rank`] would, leaving them in place.
    pub fn settle(self, distances: &mut [f64]) {
        let mut hits: Vec<Hit> = distances.iter().enumerate().map(|(at, &distance)| Hit { at, distance }).collect();
        self.rank(&mut hits);
        for hit in hits {
            distances[hit.at] = hit.distance;
        }
    }
}
