//! Files that another host can change.
//!
//! A file that is replaced lives on for the processes of this host that have it open. When another host replaces
//! it, the server drops it, and the next touch of a page that was mapped from it ends the process with SIGBUS.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::read::read_at;
use crate::linalg::Buffer;
use crate::{Error, Result};

/// What stands in for a mapping: parts are read when they are first needed, and a file that has gone is an error.
pub struct Remote {
    pub(super) file: File,
    pub(super) path: PathBuf,
    /// As long as the file, with zeros for its matrices. Pages that are never touched take no memory.
    pub outline: Buffer<u8>,
}

impl Remote {
    /// The `len` bytes at `offset`, which `kept` holds from their first use on.
    pub fn part<'a>(&self, offset: usize, len: usize, kept: &'a OnceLock<Box<Buffer<u8>>>) -> Result<&'a [u8]> {
        if let Some(part) = kept.get() {
            return Ok(part);
        }
        let failed = |source| Error::Io { path: self.path.clone(), source };
        let mut part = Buffer::try_zeros(len).map_err(failed)?;
        read_at(&self.file, &mut part, offset as u64).map_err(failed)?;
        Ok(kept.get_or_init(|| Box::new(part)))
    }
}

/// Whether `path` is on a network or cluster file system.
#[cfg(target_os = "linux")]
pub fn is_remote(path: &Path) -> bool {
    /// What `statfs` gives as their types.
    const KINDS: [u32; 17] = [
        0x6969,      // NFS
        0x517b,      // SMB
        0xff53_4d42, // CIFS
        0xfe53_4d42, // SMB2
        0x6573_5546, // FUSE, which has SSHFS, GlusterFS and object stores
        0x00c3_6400, // Ceph
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0xaad7_aaea, // PanFS
        0x2003_0528, // OrangeFS
        0x0102_1997, // 9P
        0x5346_414f, // OpenAFS
        0x6b41_4653, // kAFS
        0x7375_7245, // Coda
        0x0116_1970, // GFS2
        0x7461_636f, // OCFS2
    ];
    rustix::fs::statfs(path).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}

/// Whether `path` is on a network file system.
#[cfg(target_os = "macos")]
pub fn is_remote(path: &Path) -> bool {
    const MNT_LOCAL: u32 = 0x1000;
    rustix::fs::statfs(path).is_ok_and(|system| system.f_flags & MNT_LOCAL == 0)
}

/// Whether `path` is on a share. A drive letter that stands for one resolves to the share's own name.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_remote(path: &Path) -> bool {
    use std::path::{Component, Prefix};
    fs::canonicalize(path).is_ok_and(|path| {
        matches!(path.components().next(), Some(Component::Prefix(at)) if matches!(at.kind(), Prefix::VerbatimUNC(..)))
    })
}

/// Makes an NFS client ask which file `path` names now. It trusts its cache of names until their folder is opened.
pub fn refresh(path: &Path) {
    if let Some(folder) = fs::canonicalize(path).ok().as_deref().and_then(Path::parent) {
        drop(File::open(folder));
    }
}
