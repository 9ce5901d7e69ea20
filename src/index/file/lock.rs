//! The lock that the writers of one file share. Readers never touch it.
//!
//! It is the system's lock on an empty file, so it ends with its process. Its holder deletes that file before
//! letting go, and so whoever locks it next must check that it still has the name.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

use same_file::Handle;

use super::access::Access;

/// How long a file that cannot be opened is given: its maker may be about to grant access, or to delete it.
const OPENINGS: usize = 100;
const PAUSE: Duration = Duration::from_millis(10);

pub struct Lock {
    path: PathBuf,
    handle: Handle,
    process: u32,
}

impl Lock {
    /// Takes the lock at `path`, unless someone has it. `access` lets the other writers open a new one.
    pub fn try_take(path: &Path, access: Option<&Access>) -> io::Result<Option<Self>> {
        let (file, made) = open(path, access)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            // SMB says that someone has it by denying access, and NFS that they have just deleted it.
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::PermissionDenied || is_going(&error) => {
                return Ok(None);
            }
            // Where the file system has no locks, the one who made the file is the writer.
            Err(TryLockError::Error(_)) if made => {}
            Err(TryLockError::Error(error)) => return Err(in_the_way(path, "this file system cannot lock", &error)),
        }
        let handle = Handle::from_file(file)?;
        // Opening the name, unlike asking for its status, gets past the cache of an NFS client.
        let named = File::open(path).or_else(|_| OpenOptions::new().write(true).open(path));
        match named.and_then(Handle::from_file) {
            Ok(named) if named == handle => Ok(Some(Self { path: path.to_owned(), handle, process: process::id() })),
            Err(error) if !is_going(&error) => Err(error),
            _ => Ok(None),
        }
    }

    /// False in the child of a `fork`, which has only a copy.
    pub fn is_ours(&self) -> bool {
        self.process == process::id()
    }

    pub fn file(&self) -> &File {
        self.handle.as_file()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_ours() {
            // A file that stays does no harm: the next writer locks it.
            drop(fs::remove_file(&self.path));
            drop(self.file().unlock());
        }
    }
}

/// The file, and whether it is new. NFS only locks a file that is open for writing.
fn open(path: &Path, access: Option<&Access>) -> io::Result<(File, bool)> {
    let mut options = OpenOptions::new();
    options.write(true);
    let mut tries = 1..OPENINGS;
    loop {
        let error = match options.clone().create_new(true).open(path) {
            Ok(file) => {
                // It stays empty, so nothing is at stake if this fails.
                drop(access.map(|access| access.grant(&file, path)));
                return Ok((file, true));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => match options.open(path) {
                Ok(file) => return Ok((file, false)),
                Err(error) => in_the_way(path, "cannot open", &error),
            },
            Err(error) if cfg!(windows) && error.kind() == ErrorKind::PermissionDenied => error,
            Err(error) => return Err(error),
        };
        tries.next().ok_or(error)?;
        thread::sleep(PAUSE);
    }
}

/// Whether `error` means that a file has been deleted. Windows denies access to one until its last handle closes.
fn is_going(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
        || cfg!(windows) && error.kind() == ErrorKind::PermissionDenied
}

fn in_the_way(path: &Path, problem: &str, error: &io::Error) -> io::Error {
    let advice = "which is another writer's: try again, and delete it if no other is running";
    io::Error::new(error.kind(), format!("{problem} {}, {advice}", path.display()))
}
