//! Filters on a small grey picture.

/// The size of a picture whose values are stored row by row.
#[derive(Clone, Copy)]
pub struct Picture {
    pub height: usize,
    pub width: usize,
}

impl Picture {
    pub fn area(self) -> usize {
        self.height * self.width
    }

    /// Its middle, as a column and a row.
    pub fn centre(self) -> faer::c32 {
        faer::c32::new((self.width - 1) as f32, (self.height - 1) as f32) / 2.0
    }

    /// Where `inside` holds of a place's centre, given from −1 to 1 down and across.
    pub fn region(self, inside: impl Fn(f64, f64) -> bool) -> Vec<bool> {
        let centre = |at: usize, length: usize| (2 * at + 1) as f64 / length as f64 - 1.0;
        (0..self.area())
            .map(|at| inside(centre(at / self.width, self.height), centre(at % self.width, self.width)))
            .collect()
    }

    /// The sums over squares that reach `radius` from each place, cut off at the border.
    pub fn box_sums(self, values: &[f32], radius: usize) -> Vec<f32> {
        let Self { height, width } = self;
        // Whole rows are added at a time, which vectorises and, unlike running sums, never cancels.
        let (mut down, mut sums) = (vec![0.0; width + 2 * radius], vec![0.0; self.area()]);
        for (row, sums) in sums.chunks_exact_mut(width).enumerate() {
            down.fill(0.0);
            for near in
                values[row.saturating_sub(radius) * width..height.min(row + radius + 1) * width].chunks_exact(width)
            {
                add(&mut down[radius..], near);
            }
            for shift in 0..=2 * radius {
                add(sums, &down[shift..]);
            }
        }
        sums
    }

    /// `region` with its holes filled, except those that hold a place that is not `fillable`.
    pub fn fill_holes(self, region: &[bool], fillable: &[bool]) -> Vec<bool> {
        let mut filled = vec![true; self.area()];
        let mut pending: Vec<usize> = (0..self.area()).filter(|&at| !fillable[at]).collect();
        while let Some(at) = pending.pop() {
            if region[at] || !std::mem::replace(&mut filled[at], false) {
                continue;
            }
            let (row, column) = (at / self.width, at % self.width);
            pending.extend((row > 0).then(|| at - self.width));
            pending.extend((row + 1 < self.height).then(|| at + self.width));
            pending.extend((column > 0).then(|| at - 1));
            pending.extend((column + 1 < self.width).then(|| at + 1));
        }
        filled
    }

    /// The places within `radius` of one where `region` equals `wanted`.
    pub fn near(self, region: &[bool], wanted: bool, radius: usize) -> Vec<bool> {
        let marks: Vec<f32> = region.iter().map(|&value| f32::from(value == wanted)).collect();
        self.box_sums(&marks, radius).into_iter().map(|count| count > 0.0).collect()
    }
}

fn add(target: &mut [f32], source: &[f32]) {
    for (to, from) in target.iter_mut().zip(source) {
        *to += from;
    }
}
