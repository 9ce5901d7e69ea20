//! Who may use a file, and giving a new file the same access: its owner, group, mode and ACL.

#[cfg_attr(target_os = "linux", path = "acl_linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "acl_other.rs")]
mod acl;

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use acl::Acl;
use rustix::fs::{AtFlags, CWD};
use rustix::io::Errno;

#[derive(Clone)]
pub struct Access {
    owner: u32,
    group: u32,
    mode: u32,
    acl: Acl,
    /// Whether this process may read it.
    readable: bool,
}

impl Access {
    pub fn of(path: &Path) -> io::Result<Self> {
        let status = fs::metadata(path)?;
        let (mode, readable) = (status.mode() & 0o777, !denies(path, rustix::fs::Access::READ_OK));
        Ok(Self { owner: status.uid(), group: status.gid(), mode, acl: Acl::of(path)?, readable })
    }

    /// Access that is no wider than either.
    pub fn narrowed_to(self, other: &Self) -> io::Result<Self> {
        if self.group == other.group && self.acl == other.acl {
            return Ok(Self { mode: self.mode & other.mode, ..self });
        }
        Ok(Self { mode: self.safe_mode() & other.safe_mode(), acl: Acl::default(), ..self })
    }

    /// The mode that is no wider whatever the group, and whatever ACL the folder hands down.
    fn safe_mode(&self) -> u32 {
        let everyone = if self.acl == Acl::default() { self.mode >> 3 & self.mode & 0o7 } else { 0 };
        self.mode & 0o700 | everyone << 3 | everyone
    }

    /// A new file that nobody else can open before `grant`. Access is only checked on opening.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        OpenOptions::new().write(true).create_new(true).mode(self.safe_mode()).open(path)
    }

    /// Gives the new `file` at `path` this access. It fails rather than let anyone in, or shut the owner out.
    pub fn grant(&self, file: &File, path: &Path) -> io::Result<()> {
        let mut new = file.metadata()?;
        if (new.uid(), new.gid()) != (self.owner, self.group) {
            // Only root may give a file away, and only a member may give it to a group. What counts is the result.
            drop(fchown(file, None, Some(self.group)));
            drop(fchown(file, Some(self.owner), None));
            new = file.metadata()?;
        }
        if self.holds_for(new.uid(), new.gid()) {
            return Self { mode: self.mode_for(new.uid()), ..self.clone() }.set_permissions(file, path);
        }
        let renamed = acl::naming_the_owners(self, new.uid(), new.gid());
        renamed.and_then(|renamed| renamed.set_permissions(file, path).ok()).ok_or_else(|| {
            let problem = format!(
                "it belongs to user {} and group {}, and a file of yours cannot give them the same access here: \
                 let its owner change it, or give it a group that you are both in",
                self.owner, self.group
            );
            io::Error::new(ErrorKind::PermissionDenied, problem)
        })
    }

    /// The mode for a file of `owner`. A writer who becomes the owner keeps their own rights, not the old owner's.
    fn mode_for(&self, owner: u32) -> u32 {
        let writers = if self.readable { 0o600 } else { 0o200 };
        if owner == self.owner { self.mode } else { self.mode & 0o177 | writers }
    }

    /// Whether the same permissions mean the same on a file of `owner` and `group`.
    fn holds_for(&self, owner: u32, group: u32) -> bool {
        let (own, groups, others) = (self.mode >> 6 & 0o6, self.mode >> 3 & 0o7, self.mode & 0o7);
        let in_group = || {
            let groups = uzers::get_user_by_uid(self.owner).and_then(|user| user.groups());
            groups.is_some_and(|groups| groups.iter().any(|one| one.gid() == group))
        };
        let by_mode = self.acl.leaves_the_mode_its_meaning();
        let owner_keeps_theirs = || by_mode && own == groups & 0o6 && (own == others & 0o6 || in_group());
        // An ACL has the owner's rights in it, so other rights take another ACL.
        let root_needs_none = self.owner == 0 && (by_mode || self.mode_for(owner) == self.mode);
        (group == self.group || by_mode && groups == others)
            && (owner == self.owner || root_needs_none || owner_keeps_theirs())
    }

    fn set_permissions(&self, file: &File, path: &Path) -> io::Result<()> {
        self.acl.put_on(file, path, || match file.set_permissions(Permissions::from_mode(self.mode)) {
            // A share that refuses has its own rule for modes, which will do unless it lets more people in.
            Err(error) if is_refusal(&error) && file.metadata()?.mode() & !self.mode & 0o066 == 0 => Ok(()),
            outcome => outcome,
        })
    }
}

/// Whether this process lacks the permission to write to `path`.
pub fn denies_writing(path: &Path) -> bool {
    denies(path, rustix::fs::Access::WRITE_OK)
}

fn denies(path: &Path, right: rustix::fs::Access) -> bool {
    rustix::fs::accessat(CWD, path, right, AtFlags::EACCESS) == Err(Errno::ACCESS)
}

/// Whether `error` is how a file system says that it does not do such a thing.
pub fn is_refusal(error: &io::Error) -> bool {
    let refusals =
        [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOSYS, Errno::INVAL, Errno::NOTTY, Errno::PERM, Errno::ACCESS];
    Errno::from_io_error(error).is_some_and(|code| refusals.contains(&code))
}
