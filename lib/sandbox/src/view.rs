//! The files that a sandbox sees, as bubblewrap's options. What is not named here is not there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
enum Mount {
    /// This path of the real system, which cannot be changed.
    Read(PathBuf),
    Write(PathBuf),
    /// An empty folder in memory, which can be written.
    Scratch,
    /// An empty folder or file in the place of a real one. A write there fails.
    Hidden,
    Link(PathBuf),
    Device,
}

/// Of two mounts, the one at the longer path wins. At one path, the later wins.
#[derive(Default)]
pub(crate) struct View {
    mounts: BTreeMap<PathBuf, Mount>,
    /// The home folder as it is named and as it really is, if a link lies between them.
    linked_home: Option<(PathBuf, PathBuf)>,
}

impl View {
    /// An empty home folder. Where its name is a link, all that is put below either name is below both.
    pub(crate) fn put_home(&mut self, home: &Path) {
        let real = grid_station::resolved(home);
        self.scratch(&real);
        if real != home {
            self.link(home, real.clone());
            self.linked_home = Some((home.into(), real));
        }
    }

    /// Where a path is mounted.
    fn place_of(&self, path: &Path) -> PathBuf {
        let in_home = self
            .linked_home
            .as_ref()
            .and_then(|(named, real)| Some(real.join(path.strip_prefix(named).ok()?)));
        in_home.as_deref().unwrap_or(path).components().collect()
    }

    fn put(&mut self, path: &Path, mount: Mount) {
        if path.is_absolute() && path.parent().is_some() {
            self.mounts.insert(self.place_of(path), mount);
        }
    }

    /// Lets a path be read, if it exists and nothing else is to be there.
    pub(crate) fn read(&mut self, path: impl AsRef<Path>) {
        if !self.mounts.contains_key(&self.place_of(path.as_ref())) {
            self.read_at(path.as_ref(), path.as_ref());
        }
    }

    pub(crate) fn read_at(&mut self, real: &Path, inside: &Path) {
        if real.exists() {
            self.put(inside, Mount::Read(self.place_of(real)));
        }
    }

    pub(crate) fn write_at(&mut self, real: &Path, inside: &Path) {
        if real.exists() {
            self.put(inside, Mount::Write(self.place_of(real)));
        }
    }

    pub(crate) fn scratch(&mut self, path: impl AsRef<Path>) {
        self.put(path.as_ref(), Mount::Scratch);
    }

    pub(crate) fn hide(&mut self, path: &Path) {
        if path.exists() {
            self.put(path, Mount::Hidden);
        }
    }

    pub(crate) fn link(&mut self, path: &Path, target: PathBuf) {
        self.put(path, Mount::Link(target));
    }

    pub(crate) fn forget(&mut self, path: &Path) {
        self.mounts.remove(&self.place_of(path));
    }

    pub(crate) fn device(&mut self, path: &Path) {
        self.put(path, Mount::Device);
    }

    /// Opens a path that the user has named, whatever was to be at it or below it. Call this before
    /// hiding what must stay hidden even so.
    pub(crate) fn grant(&mut self, path: &Path, can_write: bool) {
        if !path.exists() {
            return;
        }
        let path = &self.place_of(path);
        if can_write {
            self.mounts.retain(|other, _| !other.starts_with(path));
            self.write_at(path, path);
        } else if !matches!(self.mounts.get(path), Some(Mount::Write(_))) {
            self.read_at(path, path);
        }
    }

    /// The mount within which a path lies, unless that is the sandbox's empty root.
    fn around<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Mount)> {
        path.ancestors().find_map(|above| Some((above, self.mounts.get(above)?)))
    }

    /// Whether a file that is written at this path stays within the sandbox.
    pub(crate) fn is_scratch(&self, path: &Path) -> bool {
        matches!(self.around(&self.place_of(path)), Some((_, Mount::Scratch)))
    }

    pub(crate) fn options(&self) -> Vec<OsString> {
        let mut options: Vec<OsString> =
            ["--proc", "/proc", "--dev", "/dev"].map(Into::into).into();
        let mut add = |option: &str, paths: &[&Path]| {
            options.push(option.into());
            options.extend(paths.iter().map(Into::into));
        };
        let mut made = Self::default();
        let mut to_seal = Vec::new();
        // A folder sorts before what is in it.
        for (path, mount) in &self.mounts {
            if !made.needs(path, mount) {
                continue;
            }
            match mount {
                // A file such as a transcript may be gone by the time that bubblewrap comes to it.
                Mount::Read(real) => add("--ro-bind-try", &[real, path]),
                Mount::Write(real) => add("--bind", &[real, path]),
                Mount::Device => add("--dev-bind", &[path, path]),
                Mount::Link(target) => add("--symlink", &[target, path]),
                Mount::Scratch => add("--tmpfs", &[path]),
                Mount::Hidden if path.is_dir() => {
                    add("--tmpfs", &[path]);
                    to_seal.push(path.as_path());
                }
                Mount::Hidden => add("--ro-bind", &[Path::new("/dev/null"), path]),
            }
            made.put(path, mount.clone());
        }
        for path in to_seal.into_iter().chain([Path::new("/")]) {
            add("--remount-ro", &[path]);
        }
        options
    }

    /// Whether a further mount changes anything, and can be made without changing a real folder.
    fn needs(&self, path: &Path, mount: &Mount) -> bool {
        match self.around(path) {
            Some((top, Mount::Read(real))) => {
                let is_same = real == top && *mount == Mount::Read(path.into());
                let is_there = path.strip_prefix(top).is_ok_and(|rest| real.join(rest).exists());
                is_there && !is_same && !matches!(mount, Mount::Link(_))
            }
            // What lies below a link is at the link's target, which has its own mount.
            Some((_, Mount::Link(_))) => false,
            Some((top, Mount::Write(real))) => real != top || path.exists(),
            Some((_, Mount::Hidden)) => *mount != Mount::Hidden,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_mounted_where_a_real_folder_would_have_to_be_made() {
        let top = tempfile::tempdir().unwrap();
        let [secret, missing] = ["secret", "missing"].map(|name| top.path().join(name));
        std::fs::create_dir(&secret).unwrap();
        let mut view = View::default();
        view.scratch(&missing);
        view.grant(top.path(), false);
        view.hide(&secret);
        let options = view.options();
        assert!(options.windows(2).any(|pair| pair[0] == "--tmpfs" && pair[1] == secret));
        assert!(!options.contains(&missing.into()));
        assert!(!view.is_scratch(&top.path().join(".npmrc")));
    }
}
