//! The programs that a sandbox can run, wherever they are installed. None of them can be changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use grid_sys::Env;

use crate::system::paths_in;
use crate::view::View;

/// The folders in a home that hold programs, and no credentials.
const IN_HOME: &str = ".rustup .cargo/bin .cargo/env .nvm .volta .fnm .bun/bin .bun/install/global \
    .deno/bin .pyenv .rbenv .rvm .asdf .sdkman .ghcup .nix-profile .local/lib .local/pipx/venvs \
    .local/share/pipx/venvs .local/share/uv/python .local/share/uv/tools .local/share/mise \
    .local/share/fnm .local/share/pnpm/global .config/git/ignore .config/git/attributes \
    .config/mise .local/state/mise .tool-versions";

/// The folders in `~/.cache` with programs that come from hosts which the sandbox does not reach, each
/// with the variable that names it.
const DOWNLOADED: [(&str, &str); 4] = [
    ("pre-commit", "PRE_COMMIT_HOME"),
    ("ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"),
    ("Cypress", "CYPRESS_CACHE_FOLDER"),
    ("puppeteer", "PUPPETEER_CACHE_DIR"),
];

/// The variables that name a toolchain's folder, or certificates.
const VARIABLES: &str = "RUSTUP_HOME GOROOT JAVA_HOME ANDROID_HOME ANDROID_SDK_ROOT FLUTTER_ROOT \
    NVM_DIR VOLTA_HOME PYENV_ROOT RBENV_ROOT GEM_HOME ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR \
    DOTNET_ROOT SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    GIT_SSL_CAINFO NIX_SSL_CERT_FILE PIP_CERT CARGO_HTTP_CAINFO";

/// A folder with one of these beside its `bin` is an installation as a whole: a virtualenv, a conda
/// environment, Node, Go or a JDK.
const INSTALLATION_MARKS: [&str; 5] =
    ["pyvenv.cfg", "conda-meta", "include/node", "go.env", "jmods"];

/// The links in these folders lead only to the system's own.
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

const MOST_LINKS_IN_A_ROW: usize = 20;

pub(crate) struct Toolchains<'a> {
    pub(crate) view: &'a mut View,
    pub(crate) home: &'a Path,
}

impl Toolchains<'_> {
    /// A link in one of the `untrusted` folders could be an agent's, and lead to anything.
    pub(crate) fn add_all(&mut self, env: &Env, untrusted: &[PathBuf]) {
        for name in IN_HOME.split_whitespace() {
            self.read(&self.home.join(name));
        }
        for path in VARIABLES.split_whitespace().filter_map(|name| env.get(name)) {
            self.read(path.as_ref());
        }
        for folder in std::env::split_paths(env.get("PATH").unwrap_or_default()) {
            if folder.is_relative()
                || SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system))
            {
                continue;
            }
            if untrusted.iter().any(|other| folder.starts_with(other)) {
                continue;
            }
            self.read(&folder);
            self.add_installation_around(&folder);
            for link in paths_in(&folder).filter(|path| path.is_symlink()) {
                self.add_program(&link);
            }
        }
    }

    /// What is in each such folder can be read, and the folder itself written, as pre-commit needs.
    pub(crate) fn add_downloaded_programs(&mut self, env: &mut Env) {
        for (name, variable) in DOWNLOADED {
            let folder = self.home.join(".cache").join(name);
            for entry in paths_in(&folder).filter(|it| it.is_dir() || it.ends_with("db.db")) {
                self.read(&entry);
                env.set(variable, &folder);
            }
        }
    }

    /// Adds a program with what it was installed with, and the same for each link on the way to it.
    pub(crate) fn add_program(&mut self, program: &Path) {
        if !program.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0) {
            return;
        }
        let mut path = program.to_owned();
        for _ in 0..MOST_LINKS_IN_A_ROW {
            let folder = path.parent().unwrap_or(&path).to_owned();
            self.add_installation_around(&folder);
            let Ok(target) = fs::read_link(&path) else { break };
            self.view.link(&path, target.clone());
            path = without_dots(&folder.join(target));
        }
        self.read(&path);
    }

    fn add_installation_around(&mut self, programs: &Path) {
        let packages =
            programs.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        if let Some(packages) = packages {
            return self.read(packages);
        }
        if !programs.ends_with("bin") {
            return;
        }
        let Some(prefix) = programs.parent() else { return };
        // Beside `~/bin` and `~/.local/bin` lies much that is no toolchain's.
        if prefix == self.home || prefix == self.home.join(".local") {
            return;
        }
        if !INSTALLATION_MARKS.iter().any(|mark| prefix.join(mark).exists()) {
            for name in ["bin", "lib", "lib64", "libexec", "include"] {
                self.read(&prefix.join(name));
            }
            return;
        }
        self.read(prefix);
    }

    fn read(&mut self, path: &Path) {
        if !self.home.starts_with(path) {
            self.view.read(path);
        }
    }
}

/// The path with each `..` applied to the name before it.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path {
        if part == ".." {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
