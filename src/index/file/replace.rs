//! Replacing a file whole or not at all, one writer at a time, whatever it holds.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use same_file::Handle;

use super::access::{self, Access};
use super::lock::Lock;
use crate::{Error, Result};

/// Bytes written between syncs. One sync of everything could not be interrupted.
const SYNC_BYTES: usize = 64 << 20;
/// The longest name that leaves room for a prefix and a suffix on any common file system.
const LONGEST_NAME: usize = 120;
/// The links that Linux follows.
const MOST_LINKS: usize = 40;

/// Takes the next piece of a file's contents.
pub type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// The sole right to replace a file, until this is dropped. Nothing changes before [`Replacement::commit`].
pub struct Replacement {
    /// As the caller gave it, for errors.
    path: PathBuf,
    target: PathBuf,
    like: Vec<PathBuf>,
    /// What the target was when the lock was taken.
    found: Option<Version>,
    draft: PathBuf,
    /// The status of the draft, once it is whole and on the disk.
    written: Option<Metadata>,
    lock: Lock,
}

impl Replacement {
    /// `None` while another writer is at work. If the file is new, it gets the access that all of `like` give.
    pub fn try_begin(path: &Path, like: Vec<PathBuf>) -> Result<Option<Self>> {
        let begin = || {
            check_replaceable(path)?;
            let target = follow_links(path)?;
            let access = access_for(&target, &like)?;
            let Some(lock) = Lock::try_take(&beside(&target, "lock"), access.as_ref())? else { return Ok(None) };
            // Only the holder of the lock uses this name, so what has it now was left by a killed writer.
            let draft = beside(&target, "tmp");
            drop(fs::remove_file(&draft));
            let found = Version::at(&target)?;
            Ok(Some(Self { path: path.to_owned(), target, like, found, draft, written: None, lock }))
        };
        begin().map_err(failure(path))
    }

    /// The file that is replaced: an absolute path, and not a link.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// The open file that holds the lock.
    pub fn lock_file(&self) -> &File {
        self.lock.file()
    }

    /// Writes what `contents` emits to a hidden file beside the target, and syncs it.
    pub fn write(&mut self, contents: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
        let failed = failure(&self.path);
        self.written = None;
        let file = self.create_draft().map_err(failed)?;
        let (mut output, mut unsynced) = (BufWriter::with_capacity(1 << 18, &file), 0);
        // The disk works on one part while the next is being written.
        let mut syncing = None;
        contents(&mut |bytes| {
            unsynced += bytes.len();
            if unsynced > SYNC_BYTES {
                unsynced = 0;
                finish(syncing.take()).map_err(failed)?;
                let file = file.try_clone().map_err(failed)?;
                syncing = Some(thread::Builder::new().spawn(move || sync(&file, File::sync_data)).map_err(failed)?);
            }
            output.write_all(bytes).map_err(failed)
        })?;
        finish(syncing).and_then(|()| output.flush()).and_then(|()| sync(&file, File::sync_all)).map_err(failed)?;
        self.written = Some(file.metadata().map_err(failed)?);
        Ok(())
    }

    /// The draft has its final access before it has any contents.
    fn create_draft(&self) -> io::Result<File> {
        if !self.lock.is_ours() {
            return Err(io::Error::other("this change was begun by the parent process, and only that can finish it"));
        }
        check_replaceable(&self.target)?;
        let access = access_for(&self.target, &self.like)?;
        let created = access.as_ref().map_or_else(|| File::create_new(&self.draft), |like| like.create(&self.draft));
        let file = created.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                io::Error::other(format!("{} is in the way, and is another user's to delete", self.draft.display()))
            }
            _ => error,
        })?;
        access.map_or(Ok(()), |access| access.grant(&file, &self.draft))?;
        Ok(file)
    }

    /// Puts what was written in the file's place. An error means that it did not.
    pub fn commit(&mut self) -> Result<()> {
        let failed = failure(&self.path);
        let written = self.written.take().ok_or_else(|| failed(io::Error::other("nothing has been written")))?;
        self.check_untouched().map_err(failed)?;
        // Windows and SMB may refuse to replace a file that is open.
        self.found = None;
        if let Err(error) = rename(&self.draft, &self.target) {
            // NFS repeats a request whose answer is lost, and then reports that the repetition failed.
            let same = |now: Metadata| now.len() == written.len() && now.modified().ok() == written.modified().ok();
            if self.draft.exists() || !fs::metadata(&self.target).is_ok_and(same) {
                return Err(failed(error));
            }
        }
        // This only makes the change durable sooner. Windows, some shares and unreadable folders refuse it.
        drop(self.target.parent().map(|folder| File::open(folder).and_then(|folder| sync(&folder, File::sync_all))));
        self.found = Version::at(&self.target).unwrap_or_default();
        Ok(())
    }

    /// Other programs, such as one that restores a backup, do not take the lock.
    fn check_untouched(&self) -> io::Result<()> {
        match Version::at(&self.target)? {
            now if now == self.found => Ok(()),
            // Bringing it back would hide the change in a shard that its gallery no longer lists.
            None => Err(io::Error::new(ErrorKind::NotFound, "it was removed while it was being changed")),
            Some(_) => Err(io::Error::other("another program wrote it meanwhile, so nothing was saved: try again")),
        }
    }
}

/// Tells a file from one that takes its place, and from itself once it is rewritten.
#[derive(PartialEq)]
struct Version {
    /// Held open, so that no other file gets its number. `None` if it cannot be read.
    handle: Option<Handle>,
    length: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn at(path: &Path) -> io::Result<Option<Self>> {
        // Opening it gets past the cache of an NFS client, but would wait for ever on a pipe.
        let handle = path.is_file().then(|| Handle::from_path(path).ok()).flatten();
        match fs::metadata(path) {
            Ok(status) => Ok(Some(Self { handle, length: status.len(), modified: status.modified().ok() })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if self.lock.is_ours() {
            drop(fs::remove_file(&self.draft));
        }
    }
}

fn failure(path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |source| Error::Io { path: path.to_owned(), source }
}

/// A rename asks only for the right to write in the folder, so the file's own protection is checked here.
fn check_replaceable(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(old) if !old.is_file() => {
            let kind = if old.is_dir() { ErrorKind::IsADirectory } else { ErrorKind::InvalidInput };
            Err(io::Error::new(kind, "it exists and is not a regular file"))
        }
        Ok(old) if old.permissions().readonly() || access::denies_writing(path) => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only: make it writable, or save elsewhere"))
        }
        Ok(_) => Ok(()),
    }
}

/// Where `path` leads, whether or not a file is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    Err(io::Error::other("its links lead in a circle"))
}

/// The name of one of `target`'s own hidden files.
fn beside(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    let mut hidden = OsString::from(".l1query-");
    if name.len() <= LONGEST_NAME {
        hidden.push(name);
    } else {
        hidden.push(format!("{:08x}", crc32fast::hash(name.as_encoded_bytes())));
    }
    hidden.push(format!(".{suffix}"));
    target.with_file_name(hidden)
}

/// `None` where there is nothing to keep, and the folder and the umask decide.
fn access_for(target: &Path, like: &[PathBuf]) -> io::Result<Option<Access>> {
    let of = |path: &Path| match Access::of(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    };
    if let Some(own) = of(target)? {
        return Ok(Some(own));
    }
    let mut others = like.iter().filter_map(|path| of(path).transpose());
    others.next().map(|first| others.try_fold(first?, |common, other| common.narrowed_to(&other?))).transpose()
}

/// Syncs as well as the file system can. A refusal is no failure of the disk.
fn sync(file: &File, fully: fn(&File) -> io::Result<()>) -> io::Result<()> {
    let outcome = fully(file);
    // On macOS that asked the drive to empty its cache, which shares refuse. A plain sync still reaches them.
    #[cfg(unix)]
    let outcome = match outcome {
        Err(error) if access::is_refusal(&error) => rustix::fs::fsync(file).map_err(io::Error::from),
        outcome => outcome,
    };
    // NFS denies access here if it could not write what it had accepted.
    let harmless = |error: &io::Error| access::is_refusal(error) && error.kind() != ErrorKind::PermissionDenied;
    outcome.or_else(|error| if harmless(&error) { Ok(()) } else { Err(error) })
}

fn finish(syncing: Option<JoinHandle<io::Result<()>>>) -> io::Result<()> {
    syncing.map_or(Ok(()), |thread| thread.join().expect("a sync does not panic"))
}

/// Windows refuses while another program has either file open in certain ways, as a virus scanner briefly does.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    // ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_USER_MAPPED_FILE.
    let in_use = |error: &io::Error| cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 1224));
    for _ in 0..40 {
        match fs::rename(from, to) {
            Err(error) if in_use(&error) => thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
    let advice = "a program has it open or mapped, or you may not replace it: close that program, and try again";
    Err(io::Error::new(ErrorKind::PermissionDenied, advice))
}
