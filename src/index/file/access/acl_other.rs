//! ACLs on macOS, where they add to the mode. Those of the other systems are not known here.

use std::fs::File;
use std::io;
use std::path::Path;

use super::Access;

#[derive(Clone, Default, PartialEq)]
pub struct Acl {
    #[cfg(target_os = "macos")]
    entries: Vec<exacl::AclEntry>,
}

impl Acl {
    #[cfg(target_os = "macos")]
    pub fn of(path: &Path) -> io::Result<Self> {
        // The library's errors have lost their numbers, so a file system without ACLs looks like any other failure.
        match exacl::getfacl(path, None) {
            Ok(entries) => Ok(Self { entries }),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error),
            Err(_) => Ok(Self::default()),
        }
    }

    #[cfg(not(target_os = "macos"))]
    pub fn of(_: &Path) -> io::Result<Self> {
        Ok(Self::default())
    }

    pub fn leaves_the_mode_its_meaning(&self) -> bool {
        true
    }

    /// Gives the file at `path` this ACL, in place of what its folder handed down, and its mode.
    pub fn put_on(&self, _: &File, path: &Path, set_mode: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if Self::of(path)? != *self {
            #[cfg(target_os = "macos")]
            exacl::setfacl(&[path], &self.entries, None)?;
        }
        set_mode()
    }
}

/// A file of another owner or group is only written where the mode alone keeps the access.
pub fn naming_the_owners(_: &Access, _owner: u32, _group: u32) -> Option<Access> {
    None
}
