//! ACLs on Linux, and the other extended attributes that a file keeps.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use xattr::FileExt;

use super::{Access, is_refusal};

const POSIX: &str = "system.posix_acl_access";
/// The ACLs of NFSv4 and SMB servers, which are copied unread.
const OF_SERVERS: [&str; 2] = ["system.nfs4_acl", "system.cifs_acl"];
const SELINUX: &str = "security.selinux";

// The version and tags of <linux/posix_acl_xattr.h>. Entries lie in the order of their tags.
const VERSION: u32 = 2;
const OWNER: u16 = 0x01;
const USER: u16 = 0x02;
const OWN_GROUP: u16 = 0x04;
const GROUP: u16 = 0x08;
const MASK: u16 = 0x10;
const OTHERS: u16 = 0x20;
const NO_ID: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Acl {
    posix: Option<Vec<u8>>,
    server: Option<(&'static str, Vec<u8>)>,
    selinux: Option<Vec<u8>>,
    /// The `user.*` attributes, in which people and their backup programs keep notes.
    notes: Vec<(OsString, Vec<u8>)>,
}

/// Every file has a label where SELinux runs, so a label does not make an ACL.
impl PartialEq for Acl {
    fn eq(&self, other: &Self) -> bool {
        (&self.posix, &self.server) == (&other.posix, &other.server)
    }
}

impl Acl {
    pub fn of(path: &Path) -> io::Result<Self> {
        let get = |name| or_none(xattr::get_deref(path, name));
        let mut acl = Self { posix: get(POSIX)?, server: None, selinux: get(SELINUX)?, notes: notes_on(path)? };
        for name in OF_SERVERS {
            acl.server = get(name)?.map(|value| (name, value)).or(acl.server);
        }
        Ok(acl)
    }

    /// With a POSIX ACL, the mode's middle digit is a limit on every entry, and not what the group may do.
    pub fn leaves_the_mode_its_meaning(&self) -> bool {
        self.posix.is_none()
    }

    /// Gives `file` this ACL and its mode, in an order that is never wider on the way.
    pub fn put_on(&self, file: &File, _: &Path, set_mode: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.put_rights_on(file, set_mode)?;
        // These come last, since they take the right to write.
        self.notes.iter().try_for_each(|(name, value)| or_none(file.set_xattr(name, value).map(Some)).map(drop))
    }

    fn put_rights_on(&self, file: &File, set_mode: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        // The policy may forbid it, and has then chosen the label itself.
        drop(self.selinux.as_ref().map(|label| file.set_xattr(SELINUX, label)));
        // Setting either kind of ACL sets the mode too.
        if let Some(posix) = &self.posix {
            return file.set_xattr(POSIX, posix);
        }
        if let Some((name, value)) = &self.server {
            return file.set_xattr(name, value).or_else(|error| {
                set_mode()?;
                if file.get_xattr(name)?.as_ref() == Some(value) { Ok(()) } else { Err(error) }
            });
        }
        // The folder may have handed one down.
        if or_none(file.get_xattr(POSIX))?.is_some() {
            file.remove_xattr(POSIX)?;
        }
        set_mode()
    }
}

fn notes_on(path: &Path) -> io::Result<Vec<(OsString, Vec<u8>)>> {
    let mut notes = Vec::new();
    for name in or_none(xattr::list_deref(path).map(Some))?.into_iter().flatten() {
        if name.as_encoded_bytes().starts_with(b"user.") {
            notes.extend(or_none(xattr::get_deref(path, &name))?.map(|value| (name, value)));
        }
    }
    Ok(notes)
}

fn or_none<T>(value: io::Result<Option<T>>) -> io::Result<Option<T>> {
    value.or_else(|error| if is_refusal(&error) { Ok(None) } else { Err(error) })
}

/// `old` for a file of another owner or group, with an ACL that names the old ones.
pub fn naming_the_owners(old: &Access, owner: u32, group: u32) -> Option<Access> {
    let digit = |place: u32| (old.mode >> (3 * place) & 0o7) as u16;
    let mut entries = BTreeMap::from([((OWN_GROUP, NO_ID), digit(1))]);
    for entry in old.acl.posix.as_deref().map_or(Some(&[][..]), |acl| acl.get(4..))?.as_chunks::<8>().0 {
        let [tag, rights] = [0, 2].map(|at| u16::from_le_bytes([entry[at], entry[at + 1]]));
        if matches!(tag, USER | OWN_GROUP | GROUP) {
            let id = if tag == OWN_GROUP { NO_ID } else { u32::from_le_bytes(*entry.last_chunk()?) };
            // The old mask is applied now, since the new one may be wider.
            entries.insert((tag, id), rights & digit(1));
        }
    }
    if owner != old.owner {
        entries.insert((USER, old.owner), digit(2));
    }
    if group != old.group {
        // Members of the new group were among the others, or in any of the groups.
        let groups = entries.iter().filter(|((tag, _), _)| *tag != USER);
        let least = groups.fold(digit(0), |least, (_, rights)| least & rights);
        let rights = entries.insert((OWN_GROUP, NO_ID), least)?;
        *entries.entry((GROUP, old.group)).or_default() |= rights;
    }
    // Linux passes over an ACL whose mask is empty.
    let mask = entries.values().fold(digit(0), |mask, rights| mask | rights);
    let mode = old.mode_for(owner);
    entries.extend([((OWNER, NO_ID), (mode >> 6) as u16), ((MASK, NO_ID), mask), ((OTHERS, NO_ID), digit(0))]);

    let mut posix = VERSION.to_le_bytes().to_vec();
    for ((tag, id), rights) in entries {
        posix.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let acl = Acl { posix: Some(posix), ..old.acl.clone() };
    old.acl.server.is_none().then_some(Access { owner, group, mode, acl, readable: old.readable })
}
