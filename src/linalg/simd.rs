//! One vector type for every instruction set, and the run-time choice among them.

use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::{NoUninit, Pod, Zeroable};
use pulp::Arch;
pub use pulp::Simd;

use crate::{Error, Result};

/// The instruction sets of this processor, best first.
static AVAILABLE: LazyLock<Vec<(&'static str, Arch)>> = LazyLock::new(|| {
    let mut levels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(pulp::x86::V4::try_new().map(|simd| ("avx512", Arch::V4(simd))));
        levels.extend(pulp::x86::V3::try_new().map(|simd| ("avx2", Arch::V3(simd))));
    }
    #[cfg(target_arch = "aarch64")]
    levels.extend(pulp::aarch64::Neon::try_new().map(|simd| ("neon", Arch::Neon(simd))));
    levels.push(("scalar", Arch::Scalar));
    levels
});
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

/// The names of the instruction sets that this processor has, best first.
pub fn levels() -> Vec<&'static str> {
    AVAILABLE.iter().map(|level| level.0).collect()
}

/// The name of the instruction set in use, and its token.
#[inline]
pub fn level() -> (&'static str, Arch) {
    AVAILABLE[CHOSEN.load(Ordering::Relaxed)]
}

/// Makes the whole process use one of [`levels`].
pub fn set_level(name: &str) -> Result<()> {
    let levels = levels();
    let at = levels
        .iter()
        .position(|level| *level == name)
        .ok_or_else(|| Error::Invalid(format!("SIMD level {name:?} is not available here; choose from {levels:?}")))?;
    CHOSEN.store(at, Ordering::Relaxed);
    Ok(())
}

/// Runs `body` with the instructions of `s` enabled. The bound makes a closure `FnOnce` and nothing
/// more: any other is called through a shim that does not inline, and so loses those instructions.
#[inline(always)]
pub fn run_with<S: Simd, T>(s: S, body: impl FnOnce() -> T) -> T {
    s.vectorize(body)
}

/// Compiles `$body` once per instruction set, and runs the one in use.
///
/// Whatever the body calls must be `#[inline(always)]` to be compiled for that set too.
macro_rules! vectorized {
    (|$simd:ident| $body:expr) => {
        match $crate::linalg::simd::level().1 {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $crate::linalg::simd::vectorized!(with $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $crate::linalg::simd::vectorized!(with $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => $crate::linalg::simd::vectorized!(with $simd, $body),
            _ => {
                let $simd = pulp::Scalar::new();
                $crate::linalg::simd::vectorized!(with $simd, $body)
            }
        }
    };
    (with $simd:ident, $body:expr) => {
        $crate::linalg::simd::run_with(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;

/// `f32` or `f64`, with pulp's operations on it under names that do not spell the type. [`Pack`] documents them.
#[allow(missing_docs)]
pub trait Real: Pod + PartialOrd + Send + Sync {
    type Lanes<S: Simd>: Pod;
    type Mask<S: Simd>: NoUninit;
    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
    fn splat<S: Simd>(s: S, value: Self) -> Self::Lanes<S>;
    fn add<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn sub<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn mul<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn div<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn min<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn max<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn and<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn xor<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn mul_add<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>, c: Self::Lanes<S>) -> Self::Lanes<S>;
    fn less<S: Simd>(s: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Mask<S>;
    fn select<S: Simd>(s: S, mask: Self::Mask<S>, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    fn sum<S: Simd>(s: S, a: Self::Lanes<S>) -> Self;
    fn largest<S: Simd>(s: S, a: Self::Lanes<S>) -> Self;
}

macro_rules! impl_real {
    ($real:ty, $lanes:ident, $mask:ident, [$($binary:ident = $pulp:ident),+],
     $splat:ident, $mul_add:ident, $less:ident, $select:ident, $sum:ident, $largest:ident) => {
        impl Real for $real {
            type Lanes<S: Simd> = S::$lanes;
            type Mask<S: Simd> = S::$mask;
            #[inline(always)]
            fn narrow(value: f64) -> Self { value as $real }
            #[inline(always)]
            fn widen(self) -> f64 { self as f64 }
            $(#[inline(always)]
            fn $binary<S: Simd>(s: S, a: S::$lanes, b: S::$lanes) -> S::$lanes { s.$pulp(a, b) })+
            #[inline(always)]
            fn splat<S: Simd>(s: S, value: Self) -> S::$lanes { s.$splat(value) }
            #[inline(always)]
            fn mul_add<S: Simd>(s: S, a: S::$lanes, b: S::$lanes, c: S::$lanes) -> S::$lanes { s.$mul_add(a, b, c) }
            #[inline(always)]
            fn less<S: Simd>(s: S, a: S::$lanes, b: S::$lanes) -> S::$mask { s.$less(a, b) }
            #[inline(always)]
            fn select<S: Simd>(s: S, mask: S::$mask, a: S::$lanes, b: S::$lanes) -> S::$lanes { s.$select(mask, a, b) }
            #[inline(always)]
            fn sum<S: Simd>(s: S, a: S::$lanes) -> Self { s.$sum(a) }
            #[inline(always)]
            fn largest<S: Simd>(s: S, a: S::$lanes) -> Self { s.$largest(a) }
        }
    };
}
impl_real!(
    f32,
    f32s,
    m32s,
    [
        add = add_f32s,
        sub = sub_f32s,
        mul = mul_f32s,
        div = div_f32s,
        min = min_f32s,
        max = max_f32s,
        and = and_f32s,
        xor = xor_f32s
    ],
    splat_f32s,
    mul_add_e_f32s,
    less_than_f32s,
    select_f32s,
    reduce_sum_f32s,
    reduce_max_f32s
);
impl_real!(
    f64,
    f64s,
    m64s,
    [
        add = add_f64s,
        sub = sub_f64s,
        mul = mul_f64s,
        div = div_f64s,
        min = min_f64s,
        max = max_f64s,
        and = and_f64s,
        xor = xor_f64s
    ],
    splat_f64s,
    mul_add_e_f64s,
    less_than_f64s,
    select_f64s,
    reduce_sum_f64s,
    reduce_max_f64s
);

/// One register full of `T`.
#[derive(Clone, Copy)]
pub struct Pack<S: Simd, T: Real = f64>(S, T::Lanes<S>);

impl<S: Simd, T: Real> Pack<S, T> {
    /// Values per register.
    pub const LANES: usize = size_of::<T::Lanes<S>>() / size_of::<T>();

    /// Where each register starts in `len` values.
    #[inline(always)]
    pub fn positions(len: usize) -> impl Iterator<Item = usize> {
        (0..len / Self::LANES).map(|register| register * Self::LANES)
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(s: S, value: T) -> Self {
        Self(s, T::splat(s, value))
    }

    /// Zero in every lane.
    #[inline(always)]
    pub fn zero(s: S) -> Self {
        Self(s, Zeroable::zeroed())
    }

    /// The values from `source[at]` on, converted to `T`.
    #[inline(always)]
    pub fn load<E: Real>(s: S, source: &[E], at: usize) -> Self {
        let source = &source[at..at + Self::LANES];
        if size_of::<E>() == size_of::<T>() {
            return Self(s, bytemuck::pod_read_unaligned(bytemuck::cast_slice(source)));
        }
        let mut lanes: T::Lanes<S> = Zeroable::zeroed();
        let values: &mut [T] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut lanes));
        for lane in 0..Self::LANES {
            values[lane] = T::narrow(source[lane].widen());
        }
        Self(s, lanes)
    }

    /// Writes the values to `target[at]` and on.
    #[inline(always)]
    pub fn store(self, target: &mut [T], at: usize) {
        target[at..at + Self::LANES].copy_from_slice(bytemuck::cast_slice(std::slice::from_ref(&self.1)));
    }

    /// `self * factor + addend`, fused where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, T::mul_add(self.0, self.1, factor.1, addend.1))
    }

    /// The size of each lane.
    #[inline(always)]
    pub fn abs(self) -> Self {
        // pulp's own is not always inlined, and then loses the instruction set.
        self.times_sign_of(self)
    }

    /// The lesser in each lane.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        Self(self.0, T::min(self.0, self.1, other.1))
    }

    /// The greater in each lane.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, T::max(self.0, self.1, other.1))
    }

    /// Negated in the lanes where `other` has its sign bit set, −0 included.
    #[inline(always)]
    pub fn times_sign_of(self, other: Self) -> Self {
        let sign = T::and(self.0, other.1, T::splat(self.0, T::narrow(-0.0)));
        Self(self.0, T::xor(self.0, self.1, sign))
    }

    /// `yes` in the lanes where `self < other`, and `no` in the rest.
    #[inline(always)]
    pub fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
        Self(self.0, T::select(self.0, T::less(self.0, self.1, other.1), yes.1, no.1))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> f64 {
        T::sum(self.0, self.1).widen()
    }

    /// The largest lane.
    #[inline(always)]
    pub fn largest(self) -> f64 {
        T::largest(self.0, self.1).widen()
    }
}

impl<S: Simd> Pack<S> {
    /// One bit per lane, set where `self < other`.
    #[inline(always)]
    pub fn less_bits(self, other: Self) -> u8 {
        let mask = self.0.less_than_f64s(self.1, other.1);
        // AVX-512 and scalar masks already are bits. The others fill a lane with ones.
        match bytemuck::bytes_of(&mask) {
            &[bits] => bits,
            bytes => {
                let mut bits = 0;
                for lane in 0..Self::LANES {
                    bits |= (bytes[8 * lane + 7] >> 7) << lane;
                }
                bits
            }
        }
    }
}

macro_rules! impl_operator {
    ($($trait:ident $method:ident),+) => {$(
        impl<S: Simd, T: Real> $trait for Pack<S, T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, T::$method(self.0, self.1, other.1))
            }
        }
    )+};
}
impl_operator!(Add add, Sub sub, Mul mul, Div div);

/// For each byte, the positions of its set bits.
static SET_BITS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut rest, mut count) = (byte, 0);
        while rest != 0 {
            table[byte][count] = (rest as u8).trailing_zeros() as u8;
            rest &= rest - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

/// Lists at the front of `rows`, which grows as needed, the rows that `test` picks, and returns their number.
///
/// Each of `groups` is the number of the first of eight rows, and what `test` needs to see them. That gets a group and
/// the place of a register in it, and returns one bit per lane. No branch depends on those.
#[inline(always)]
pub fn list_rows<S: Simd, G>(
    _: S,
    groups: impl Iterator<Item = (usize, G)>,
    rows: &mut Vec<u32>,
    mut test: impl FnMut(&G, usize) -> u8,
) -> usize {
    let mut found = 0;
    for (first, group) in groups {
        let mut bits = 0;
        for at in (0..8).step_by(Pack::<S>::LANES) {
            bits |= test(&group, at) << at;
        }
        if found + 8 > rows.len() {
            rows.resize(2 * rows.len() + 256, 0);
        }
        for (row, position) in rows[found..found + 8].iter_mut().zip(SET_BITS[usize::from(bits)]) {
            *row = first as u32 + u32::from(position);
        }
        found += bits.count_ones() as usize;
    }
    found
}

/// Asks for the cache line at `at` values from the start of `values`, which need not be inside it.
#[inline(always)]
pub fn prefetch<T>(values: &[T], at: usize) {
    let _line = values.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, whatever the address. Every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast());
    }
}
