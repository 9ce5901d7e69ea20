//! The shortened problems that a search takes its bounds on.
//!
//! Each is a map that sums some coordinates in groups and leaves out the rest. It is applied to the
//! query once, and to a subspace whenever that is asked for.

use super::admm::{Bounds, Effort};
use super::single::Workspace;
use crate::Result;
use crate::index::{Basis, Gallery, ROWS_PER_RANK, Subspace, orthonormal_sums};
use crate::linalg::{MatRef, Matrix, Real};
use crate::runtime::Job;
use crate::search::query::{Mask, Query};
use crate::search::tunables::{MASKED_COVER, NEAR_ZERO, REGROUP_ROWS};

/// The stages that need no leader, coarsest first. There is at least one.
pub fn first_stages(gallery: &Gallery, query: &Query) -> Vec<Stage> {
    let mut stages = Stage::stored(query, ROWS_PER_RANK * gallery.catalog().min_rank());
    stages.retain(|stage| gallery.precision().stores(stage.level()));
    if query.mask.is_some() && stages.len() < 2 {
        stages.extend(Stage::regrouped(query, None));
    }
    if stages.is_empty() {
        stages.push(Stage::whole(query));
    }
    stages
}

enum Map {
    /// A level of the ladder, or the listed rows of it.
    Level(usize, Option<Vec<u32>>),
    /// Each coordinate's group. Hidden ones have a last group of their own, which is left out.
    Groups(Vec<u32>),
}

/// A map, and the query under it.
pub struct Stage {
    map: Map,
    query: Matrix<f32>,
    norm: f64,
    query_level: usize,
}

impl Stage {
    fn new(query: &Query, map: Map, values: Matrix<f32>) -> Self {
        Self { map, query: values, norm: query.norm, query_level: query.level }
    }

    fn at_level(query: &Query, level: usize, values: MatRef, mask: Option<&Mask>) -> Self {
        let values = mask.map_or_else(|| values.convert(), |mask| values.gather(&mask.rows));
        Self::new(query, Map::Level(level, mask.map(|mask| mask.rows.clone())), values)
    }

    /// The query as it is.
    pub fn whole(query: &Query) -> Self {
        Self::at_level(query, query.level, query.values.view(), query.mask.as_ref())
    }

    /// The stored levels above the query's that keep at least `fewest_rows`, coarsest first. Under a
    /// mask they use the groups that are wholly kept, for as long as those cover a fair share of it.
    pub fn stored(query: &Query, fewest_rows: usize) -> Vec<Self> {
        let ladder = query.ladder;
        let mut stages = Vec::new();
        let (mut sums, mut mask): (Option<Matrix>, Option<Mask>) = (None, None);
        for level in query.level + 1..=ladder.top() {
            let finer = if level == query.level + 1 { query.mask.as_ref() } else { mask.as_ref() };
            mask = finer.and_then(|finer| Mask::new(ladder.wholly_kept(level - 1, &finer.kept)));
            let rows = mask.as_ref().map_or(ladder.rows(level), |mask| mask.rows.len());
            let kept = query.mask.as_ref().map_or(0, |mask| mask.rows.len());
            if rows < fewest_rows || MASKED_COVER * (rows << (2 * (level - query.level))) < kept {
                break;
            }
            let values = sums.insert(ladder.sum(level - 1, sums.as_ref().unwrap_or(&query.values).view()));
            stages.push(Self::at_level(query, level, values.view(), mask.as_ref()));
        }
        stages.reverse();
        stages
    }

    /// The groups of a stored level less their hidden members, each split three ways by `residual`, which
    /// has one value per kept coordinate. Noise then adds up inside a group, where it would have cancelled.
    /// `None` if the problem is too small to gain from that.
    pub fn regrouped(query: &Query, residual: Option<&[f32]>) -> Option<Self> {
        let (ladder, finest) = (query.ladder, query.level + 2);
        let level =
            (finest..=ladder.top()).rev().find(|&level| level == finest || ladder.rows(level) >= REGROUP_ROWS)?;
        let classes = if residual.is_some() { 3 } else { 1 };
        let count = ladder.rows(level) as u32;
        let mut groups = ladder.spread((0..count).map(|group| classes * group).collect(), level, query.level);
        let mut residual = residual.map(|residual| {
            let kept = query.mask.as_ref().map_or(groups.len(), |mask| mask.rows.len());
            (residual.iter(), NEAR_ZERO * residual.iter().map(|value| value.abs()).sum::<f32>() / kept as f32)
        });
        for (row, group) in groups.iter_mut().enumerate() {
            if query.mask.as_ref().is_some_and(|mask| !mask.kept[row]) {
                *group = classes * count;
            } else if let Some((values, near_zero)) = &mut residual {
                let value = values.next().copied().unwrap_or(0.0);
                *group += u32::from(value > -*near_zero) + u32::from(value > *near_zero);
            }
        }
        let values = sum_groups(query.values.view(), &groups, (classes * count) as usize).view().convert();
        Some(Self::new(query, Map::Groups(groups), values))
    }

    /// The level of the ladder that the stage reads.
    pub fn level(&self) -> usize {
        if let Map::Level(level, _) = self.map { level } else { self.query_level }
    }

    /// Whether the map shortens nothing.
    pub fn is_whole(&self) -> bool {
        matches!(self.map, Map::Level(level, _) if level == self.query_level)
    }

    /// The query under the map.
    pub fn query(&self) -> &[f32] {
        &self.query.data
    }

    /// The rows of the shortened problem.
    pub fn rows(&self) -> usize {
        self.query.rows
    }

    /// About how many matrix entries the bounds on one subspace visit.
    pub fn cost(&self, rank: usize) -> usize {
        let preparation = match &self.map {
            Map::Level(_, None) => 0,
            Map::Level(_, Some(rows)) => 8 * rows.len() + 1000,
            Map::Groups(groups) => 4 * groups.len(),
        };
        (2 * self.rows() + 100 + preparation) * rank.max(1)
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::new(self.query.data.len())
    }

    /// The basis that the stage reads, if the subspace keeps it.
    #[inline]
    pub fn source<'s>(&self, subspace: &'s Subspace) -> Result<Option<Basis<'s>>> {
        subspace.level(self.level())
    }

    /// Bounds on the distance under this map, unless the map leaves too little of the basis.
    pub fn bounds(
        &self,
        basis: &Basis,
        effort: Effort,
        workspace: &mut Workspace,
        job: &Job,
    ) -> Result<Option<Bounds>> {
        let mapped = match (&self.map, basis) {
            (Map::Level(_, None), _) => {
                return Ok(Some(workspace.bounds(basis, 1.0, &self.query.data, self.norm, effort)));
            }
            (Map::Level(_, Some(rows)), _) => basis.gather(rows),
            (Map::Groups(groups), Basis::Single(basis)) => sum_groups(*basis, groups, self.rows()),
            (Map::Groups(groups), _) => sum_groups(basis.view(), groups, self.rows()),
        };
        let Some((basis, magnification)) = orthonormal_sums(mapped.view(), job)? else { return Ok(None) };
        let basis = basis.view().convert();
        Ok(Some(workspace.bounds(&Basis::Single(basis.view()), magnification, &self.query.data, self.norm, effort)))
    }

    /// [`Stage::bounds`] after `steps` steps, with the residual that they lead to.
    pub fn fit(&self, subspace: &Subspace, steps: usize, job: &Job) -> Result<Option<(Bounds, Workspace)>> {
        let mut workspace = self.workspace();
        let Some(basis) = self.source(subspace)? else { return Ok(None) };
        let bounds = self.bounds(&basis, Effort::steps(steps), &mut workspace, job)?;
        Ok(bounds.map(|bounds| (bounds, workspace)))
    }
}

/// Sums the rows of `matrix` into `count` groups. Group number `count` is dropped.
fn sum_groups<E: Real>(matrix: MatRef<E>, groups: &[u32], count: usize) -> Matrix {
    let mut sums = Matrix::scratch(count, matrix.cols);
    let mut first = 0;
    while first < matrix.cols {
        first += match matrix.cols - first {
            1 => sum_columns::<E, 1>(matrix, first, groups, &mut sums),
            2 => sum_columns::<E, 2>(matrix, first, groups, &mut sums),
            3 | 6 => sum_columns::<E, 3>(matrix, first, groups, &mut sums),
            4 | 7 | 8 => sum_columns::<E, 4>(matrix, first, groups, &mut sums),
            _ => sum_columns::<E, 5>(matrix, first, groups, &mut sums),
        };
    }
    sums
}

/// Sums `N` columns side by side, so that neighbours in one group do not wait on each other. Returns `N`.
fn sum_columns<E: Real, const N: usize>(matrix: MatRef<E>, first: usize, groups: &[u32], sums: &mut Matrix) -> usize {
    let mut totals = vec![[0.0; N]; sums.rows + 1];
    let columns: [&[E]; N] = std::array::from_fn(|j| &matrix.col(first + j)[..groups.len()]);
    for (row, &group) in groups.iter().enumerate() {
        for (total, column) in totals[group as usize].iter_mut().zip(columns) {
            *total += column[row].widen();
        }
    }
    for j in 0..N {
        for (sum, totals) in sums.col_mut(first + j).iter_mut().zip(&totals[..totals.len() - 1]) {
            *sum = totals[j];
        }
    }
    N
}
