//! The driver's end of [`coretrace_abi::channel`]: the folders through which the processes of one run reach it.

use anyhow::{Context, Result};
use coretrace_abi::channel::{self, Key};
use coretrace_abi::event::DIRECTORY_VARIABLE;
use coretrace_toolchain::Scratch;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Any user can create files in it, and none can list them: a server's workers give up root.
const DROP_BOX: u32 = 0o1733;

pub struct Channel {
    /// Only a process that is told its name can find it.
    pub events: PathBuf,
    /// `None` where its parent is not writable.
    signpost: Option<Scratch>,
    _holder: Scratch,
}

impl Channel {
    pub fn open() -> Result<Self> {
        let holder = Scratch::new()?;
        let events = tempfile::Builder::new().rand_bytes(16).tempdir_in(holder.path())?.keep();
        let spill = File::create_new(events.join(channel::SPILL))?;
        spill.set_len(channel::SPILL_SIZE as u64)?;
        spill.set_permissions(Permissions::from_mode(0o666))?;
        fs::set_permissions(&events, Permissions::from_mode(DROP_BOX))?;
        fs::set_permissions(holder.path(), Permissions::from_mode(0o711))?;

        let signpost = Scratch::new_in(Path::new(channel::SIGNPOST_PARENT)).ok();
        if let Some(signpost) = &signpost {
            let link = signpost.path().join(channel::LINK);
            DirBuilder::new().mode(0o700).create(link.parent().context("the link is in a folder")?)?;
            symlink(&events, link)?;
            fs::set_permissions(signpost.path(), Permissions::from_mode(DROP_BOX))?;
        }
        Ok(Self { events, signpost, _holder: holder })
    }

    fn limit(&self) -> Option<u64> {
        let name = self.signpost.as_ref()?.path().file_name()?.as_bytes();
        Key::try_from(name.strip_prefix(channel::SIGNPOST_PREFIX.as_bytes())?).ok().map(channel::limit_of)
    }

    /// An instrumented program hands the way on to its descendants, whatever their environment.
    pub fn offer_to(&self, command: &mut Command) {
        command.env(DIRECTORY_VARIABLE, &self.events);
        command.envs(self.limit().map(|limit| (channel::KEY_VARIABLE, limit.to_string())));
    }

    /// Shows the way to every process that the driver starts from now on. It is for a driver that makes one run.
    pub fn offer_to_all(&self) {
        #[cfg(target_os = "linux")]
        if let Some(limit) = self.limit() {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            _ = setrlimit(Resource::Locks, Rlimit { current: Some(limit), ..getrlimit(Resource::Locks) });
        }
    }

    /// Whether a process had something to say, and no way to say it.
    pub fn missed_any(&self) -> bool {
        self.signpost.as_ref().is_some_and(|signpost| signpost.path().join(channel::UNHEARD).symlink_metadata().is_ok())
    }
}
