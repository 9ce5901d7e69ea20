//! The index file: one safetensors file, described in `docs/file-format.md`.

#[cfg_attr(unix, path = "access/unix.rs")]
#[cfg_attr(windows, path = "access/windows.rs")]
mod access;
mod lock;
mod read;
mod remote;
mod replace;
mod write;

use std::sync::Arc;

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

pub use read::{from_bytes, load};
pub use remote::{Remote, is_remote};
pub use replace::{Emit, Replacement};
pub use write::Writer;

use super::{Block, Gallery, Ladder, Precision, SketchSettings};

#[cfg(target_endian = "big")]
compile_error!("index files are used in place, and they are little-endian");

const FORMAT: &str = "l1query";
/// A file with no annex keeps the first version, so that every release reads it.
const PLAIN_VERSION: u64 = 1;
const VERSION: u64 = 2;
/// The data starts on a multiple of this, and every matrix is a multiple of it long.
const ALIGNMENT: usize = 64;

/// No level of a ladder has fewer rows than this, and an axis shorter than `SHORTEST_SIDE` holds channels, not
/// positions. A file does not list its levels, so a change to either is a new version.
pub(super) const FEWEST_ROWS: usize = 24;
pub(super) const SHORTEST_SIDE: usize = 5;

/// What a file keeps beside a gallery, for the layers above it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Notes {
    /// The least gap that counts as known, if one was chosen.
    pub threshold: Option<f64>,
    /// Whether the gallery's images were scaled to its shape, so that a query of any size may be too.
    pub scaled: bool,
}

/// What a layer above the gallery saves in the same file, under the same checksums. An empty one marks a gallery that
/// is a shard of that layer's, and so must not be changed alone.
#[derive(Default)]
pub struct Annex {
    pub(crate) stacks: Vec<AnnexStack>,
    pub(crate) table: Vec<u8>,
}

impl Annex {
    /// Whether it only marks a shard.
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty() && self.table.is_empty()
    }
}

/// Matrices in `f32` of one height.
pub(crate) struct AnnexStack {
    pub name: String,
    pub rows: usize,
    pub blocks: Vec<Arc<Block>>,
}

/// All that a file holds.
pub struct Stored {
    /// Its subspaces.
    pub gallery: Gallery,
    /// What goes with any gallery.
    pub notes: Notes,
    /// What goes with that of a recogniser.
    pub annex: Option<Annex>,
}

/// What the header's `settings` entry holds.
#[derive(Serialize, Deserialize)]
struct Settings {
    /// Empty until the index has had a subspace.
    shape: Vec<usize>,
    float32: bool,
    text_labels: bool,
    scaled: bool,
    learned_from: usize,
    /// As text, since JSON has no infinity.
    threshold: Option<String>,
    sketch: Option<SketchSettings>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    annex: Option<Vec<AnnexSettings>>,
}

/// What the header says of an [`AnnexStack`].
#[derive(Serialize, Deserialize)]
struct AnnexSettings {
    name: String,
    rows: usize,
    blocks: usize,
}

impl AnnexSettings {
    fn stack(&self) -> Stack {
        Stack { name: self.name.clone(), precision: Precision::Single, rows: self.rows }
    }
}

/// A tensor that stacks matrices of one height.
struct Stack {
    name: String,
    precision: Precision,
    rows: usize,
}

impl Stack {
    fn dtype(&self) -> Dtype {
        match self.precision {
            Precision::Single => Dtype::F32,
            Precision::Double => Dtype::F64,
        }
    }
}

/// The tensors that have a matrix per subspace, in the order of the `blocks` table.
fn subspace_stacks(ladder: &Ladder, precision: Precision, sketch: Option<SketchSettings>) -> Vec<Stack> {
    let basis = Stack { name: "basis".into(), precision, rows: ladder.rows(0) };
    let levels = (1..=ladder.top()).map(|level| Stack {
        name: format!("level.{level}"),
        precision: Precision::Single,
        rows: ladder.rows(level),
    });
    let projected =
        sketch.map(|sketch| Stack { name: "sketch.bases".into(), precision: Precision::Double, rows: sketch.dim });
    std::iter::once(basis).chain(levels).chain(projected).collect()
}

/// The tensor of the Cauchy matrix.
fn matrix_stack(ladder: &Ladder) -> Stack {
    Stack { name: "sketch.matrix".into(), precision: Precision::Single, rows: ladder.rows(0) }
}

/// The checksum that ends the file: of all that comes before the data, and of the tables before it.
fn seal(header: &[u8], tables: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(tables);
    hasher.finalize().to_le_bytes()
}
