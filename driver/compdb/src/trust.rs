//! What belongs to the project, and so which compilers may be run. Whoever wrote a database also
//! controls the project's files, but nothing beyond them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Files that mark the root of a project.
const MARKS: [&str; 4] = [".git", "CMakeLists.txt", "meson.build", "Makefile"];

pub(crate) struct Project {
    roots: BTreeSet<PathBuf>,
    /// The database's folder, if it holds nothing but a build.
    build: Option<PathBuf>,
}

impl Project {
    /// The project is the database's folder, the projects that enclose it, and the trees that it shares with sources.
    pub fn new<'a>(database: &Path, sources: impl Iterator<Item = &'a Path>) -> Self {
        let home = std::env::home_dir().unwrap_or_default();
        let is_own = |folder: &&Path| folder.components().count() > 2 && !home.starts_with(folder);
        let mut roots = BTreeSet::from([database.to_owned()]);
        let marked = |folder: &&Path| MARKS.iter().any(|mark| folder.join(mark).exists());
        roots
            .extend(database.ancestors().filter(marked).filter(|folder| !home.starts_with(folder)).map(Path::to_owned));
        let folders: BTreeSet<_> = sources.filter_map(Path::parent).collect();
        for folder in folders {
            let shared = folder.ancestors().take_while(is_own).find(|ancestor| database.starts_with(ancestor));
            roots.insert(shared.unwrap_or(folder).to_owned());
        }
        let real: Vec<_> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
        roots.extend(real);
        let has = |name| database.join(name).exists();
        let is_build = has("CMakeCache.txt") && !has("CMakeLists.txt") || has("meson-info");
        Self { roots, build: is_build.then(|| database.to_owned()) }
    }

    /// Whether a folder is of the project's own making, and not one that its build fetched or installed.
    pub fn wrote(&self, folder: &Path) -> bool {
        folder.ancestors().any(|above| self.roots.contains(above))
            && !self.build.as_ref().is_some_and(|build| folder.starts_with(build))
            && !folder
                .iter()
                .any(|part| ["_deps", "vcpkg_installed", ".conan2", ".venv"].iter().any(|name| part == *name))
    }

    /// A folder on `PATH` is the user's own choice, wherever it lies.
    pub fn holds(&self, compiler: &Path) -> bool {
        let search = std::env::var_os("PATH").unwrap_or_default();
        if std::env::split_paths(&search).any(|folder| folder.is_absolute() && Some(&*folder) == compiler.parent()) {
            return false;
        }
        let inside = |path: &Path| path.ancestors().any(|folder| self.roots.contains(folder));
        inside(compiler) || compiler.canonicalize().is_ok_and(|real| inside(&real))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_project_is_what_the_database_shares_with_its_sources() {
        let sources = ["/srv/app/src/x.c", "/opt/sdk/src/y.c"].map(Path::new);
        let project = Project::new(Path::new("/srv/app/build"), sources.into_iter());
        assert!(project.holds(Path::new("/srv/app/tools/gcc")));
        assert!(project.holds(Path::new("/opt/sdk/src/gcc")));
        assert!(!project.holds(Path::new("/opt/sdk/bin/gcc")));
        assert!(!project.holds(Path::new("/srv/toolchain/gcc")));
    }
}
