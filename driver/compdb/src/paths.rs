//! One spelling for each file, and the move of a tree from where a build saw it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

/// `path` from `base`, without `.` and `..`. Links keep their names, except where `..` leaves one.
pub fn resolve(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in base.join(path).components() {
        if component != Component::ParentDir {
            resolved.push(component);
            continue;
        }
        if resolved.is_symlink()
            && let Ok(real) = resolved.canonicalize()
        {
            resolved = real;
        }
        resolved.pop();
    }
    resolved
}

/// `OLD=NEW`.
#[derive(Clone, Debug)]
pub struct Replacement {
    old: PathBuf,
    new: PathBuf,
}

impl FromStr for Replacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (old, new) = text.split_once('=').ok_or("expected OLD=NEW, such as /builds/app=.")?;
        if !old.starts_with('/') {
            return Err(format!("`{old}` must be an absolute path, as the build saw it"));
        }
        let here = std::env::current_dir().map_err(|error| error.to_string())?;
        Ok(Self { old: old.into(), new: resolve(&here, new) })
    }
}

#[derive(Clone, Debug, Default)]
pub struct PathMap(pub Vec<Replacement>);

impl PathMap {
    pub fn moves(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.0.iter().map(|Replacement { old, new }| (old.as_path(), new.as_path()))
    }

    /// Where the file is now that a build in `base` called `path`. The longest `OLD` that fits wins.
    pub fn resolve(&self, base: &Path, path: impl AsRef<Path>) -> PathBuf {
        let path = resolve(base, path);
        let moves = self.moves().filter_map(|(old, new)| Some((path.strip_prefix(old).ok()?, new)));
        let moved = moves.min_by_key(|(rest, _)| rest.as_os_str().len()).map(|(rest, new)| resolve(new, rest));
        moved.unwrap_or(path)
    }
}

/// Remembers the paths of one folder's commands, which mostly repeat. Each `..` in one costs a look at the disk.
#[derive(Default)]
pub(crate) struct Places {
    directory: PathBuf,
    known: RefCell<HashMap<String, PathBuf>>,
}

impl Places {
    pub fn starting_at(&mut self, directory: PathBuf, map: &PathMap) -> impl Fn(&str) -> PathBuf {
        if directory != self.directory {
            *self = Self { directory, ..Self::default() };
        }
        move |path| {
            let mut known = self.known.borrow_mut();
            known.entry(path.to_owned()).or_insert_with(|| map.resolve(&self.directory, path)).clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn the_longest_whole_prefix_moves() {
        let map = PathMap(["/ci=/a", "/ci/build=/b"].map(|text| text.parse().unwrap()).into());
        let moved = |path| map.resolve(Path::new("/ci/build"), path).into_os_string();
        assert_eq!(
            [moved("./x.c"), moved("../src/x.c"), moved("/circus/x.c")],
            ["/b/x.c", "/a/src/x.c", "/circus/x.c"]
        );
    }

    #[test]
    fn the_parent_of_a_link_is_that_of_its_target() {
        let scratch = coretrace_toolchain::Scratch::new().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("disk/build")).unwrap();
        std::os::unix::fs::symlink("disk/build", root.join("build")).unwrap();
        assert_eq!(resolve(&root, "build/x.c"), root.join("build/x.c"));
        assert_eq!(resolve(&root, "build/../x.c"), root.join("disk/x.c"));
    }
}
