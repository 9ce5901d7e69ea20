//! Who may use a file, and giving a new file the same access: its security descriptor.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION as DACL, GROUP_SECURITY_INFORMATION as GROUP, GetFileSecurityW,
    OWNER_SECURITY_INFORMATION as OWNER, SetFileSecurityW,
};

const FILE_SHARE_DELETE: u32 = 4;
/// Room for an ACL, which has at most 64 KiB, and two SIDs.
const DESCRIPTOR_WORDS: usize = 17 << 10;

/// Self-relative descriptors, in words for their alignment. They are empty on a file system that has none.
pub struct Access {
    dacl: Vec<u32>,
    owners: Vec<u32>,
}

impl Access {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self { dacl: descriptor(path, DACL)?, owners: descriptor(path, OWNER | GROUP)? })
    }

    /// Access that is no wider than either.
    pub fn narrowed_to(self, other: &Self) -> io::Result<Self> {
        let problem = "the files that it replaces differ in their permissions: give them all the same";
        if self.dacl == other.dacl { Ok(self) } else { Err(io::Error::new(ErrorKind::PermissionDenied, problem)) }
    }

    /// A new file that nobody else can open for its contents before it is closed.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        OpenOptions::new().write(true).create_new(true).share_mode(FILE_SHARE_DELETE).open(path)
    }

    /// Gives the new file at `path` this access.
    pub fn grant(&self, _: &File, path: &Path) -> io::Result<()> {
        if descriptor(path, DACL)? != self.dacl {
            set_descriptor(path, DACL, &self.dacl)?;
        }
        // This takes a privilege. Without it, the old owner still has what the ACL gives them.
        drop(set_descriptor(path, OWNER | GROUP, &self.owners));
        Ok(())
    }
}

fn wide(path: &Path) -> io::Result<Vec<u16>> {
    // The canonical form has no limit on its length.
    Ok(path.canonicalize()?.as_os_str().encode_wide().chain([0]).collect())
}

fn descriptor(path: &Path, parts: u32) -> io::Result<Vec<u32>> {
    let (name, mut words, mut needed) = (wide(path)?, vec![0u32; DESCRIPTOR_WORDS], 0);
    let size = size_of_val(&words[..]) as u32;
    // SAFETY: the name ends with a zero, and the call writes at most `size` bytes, which `words` has.
    if unsafe { GetFileSecurityW(name.as_ptr(), parts, words.as_mut_ptr().cast(), size, &mut needed) } != 0 {
        return Ok(words);
    }
    let error = io::Error::last_os_error();
    if is_refusal(&error) { Ok(Vec::new()) } else { Err(error) }
}

fn set_descriptor(path: &Path, parts: u32, words: &[u32]) -> io::Result<()> {
    let name = wide(path)?;
    // SAFETY: the name ends with a zero, and `words` is a descriptor that the system wrote, which it only reads.
    let done = words.is_empty() || unsafe { SetFileSecurityW(name.as_ptr(), parts, words.as_ptr() as *mut _) } != 0;
    if done { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Whether this process lacks the permission to write to `path`.
pub fn denies_writing(path: &Path) -> bool {
    OpenOptions::new().write(true).open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Whether `error` is how a file system says that it does not do such a thing.
pub fn is_refusal(error: &io::Error) -> bool {
    // ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
    matches!(error.raw_os_error(), Some(1 | 50))
}
