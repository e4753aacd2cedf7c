//! The environment as a value, and the lists that decide what each child gets of it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::{shell, url_login};

/// With any of these set, git would act on another repository than the one it is run in.
const GIT_REDIRECTS: &str = "GIT_DIR GIT_WORK_TREE GIT_IMPLICIT_WORK_TREE GIT_COMMON_DIR \
    GIT_INDEX_FILE GIT_PREFIX GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_CONFIG \
    GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS GIT_GRAFT_FILE GIT_SHALLOW_FILE GIT_NO_REPLACE_OBJECTS \
    GIT_REPLACE_REF_BASE GIT_NAMESPACE GIT_QUARANTINE_PATH GIT_LITERAL_PATHSPECS \
    GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS";

/// The same for git's settings, where the environment gives them.
const REDIRECTING_SETTINGS: [&str; 3] = ["core.worktree", "core.bare", "core.hooksPath"];

/// What builds and tests need, and holds no credential of its own.
const BASICS: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LC_* XDG_* \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    GIT_SSL_CAINFO NIX_SSL_CERT_FILE \
    CARGO_HOME RUSTUP_HOME GOPATH GOROOT GOMODCACHE GOCACHE JAVA_HOME GRADLE_USER_HOME \
    ANDROID_HOME ANDROID_SDK_ROOT PUB_CACHE FLUTTER_ROOT NVM_DIR VOLTA_HOME PNPM_HOME BUN_INSTALL \
    PYENV_ROOT RBENV_ROOT GEM_HOME GEM_PATH ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR DOTNET_ROOT \
    SDKROOT DEVELOPER_DIR \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_CERT UV_INDEX_URL UV_DEFAULT_INDEX \
    UV_NATIVE_TLS NPM_CONFIG_REGISTRY npm_config_registry GOPROXY CARGO_HTTP_CAINFO \
    PIP_FIND_LINKS PIP_NO_INDEX PIP_CONFIG_FILE PIP_CONSTRAINT UV_INDEX UV_EXTRA_INDEX_URL \
    UV_INDEX_STRATEGY UV_INSECURE_HOST UV_PYTHON_INSTALL_MIRROR NPM_CONFIG_CAFILE npm_config_cafile \
    YARN_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY BUN_CONFIG_REGISTRY \
    GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOINSECURE GOFLAGS GOTOOLCHAIN RUSTUP_DIST_SERVER \
    CARGO_NET_GIT_FETCH_WITH_CLI CARGO_NET_OFFLINE PUB_HOSTED_URL FLUTTER_STORAGE_BASE_URL HEX_MIRROR \
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL \
    GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM";

/// A variable is taken to hold a secret if a part of its name ends in one of these.
const SECRET_WORDS: [&str; 8] =
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PASS", "PWD"];

/// Shorter values are placeholders, and hiding them would hide ordinary words.
const SHORTEST_SECRET: usize = 12;

/// Environment variables. The libraries read this, never the process's own.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<OsString, OsString>);

impl Env {
    /// The variable's value, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.insert(name.into(), value.as_ref().into());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// Adds the variables of `from` that have a value and match a name, or a `PREFIX*`.
    pub fn pass<'a>(&mut self, from: &Env, patterns: impl IntoIterator<Item = &'a str>) {
        let patterns: Vec<_> = patterns.into_iter().collect();
        for (name, value) in from.iter() {
            if !value.is_empty() && matches_any(name, &patterns) {
                self.0.insert(name.clone(), value.clone());
            }
        }
    }

    /// Removes the variables that match a name, or a `PREFIX*`.
    pub fn remove<'a>(&mut self, patterns: impl IntoIterator<Item = &'a str>) {
        let patterns: Vec<_> = patterns.into_iter().collect();
        self.0.retain(|name, _| !matches_any(name, &patterns));
    }

    /// The environment of git, bd and gh: every variable except those that would redirect git.
    pub fn for_tools(&self) -> Env {
        let mut env = self.clone();
        env.remove(GIT_REDIRECTS.split_whitespace());
        for (key, value) in self.git_settings() {
            if !REDIRECTING_SETTINGS.iter().any(|setting| key.eq_ignore_ascii_case(setting)) {
                env.add_git_setting(&key, &value);
            }
        }
        env.set("GIT_TERMINAL_PROMPT", "0");
        env.set("GCM_INTERACTIVE", "never");
        env.set("GRID_NESTED", "1");
        env
    }

    /// The variables that code written by an agent may see.
    pub fn basics(&self) -> Env {
        let mut env = Env::default();
        env.pass(self, BASICS.split_whitespace());
        // Others of these settings may hold a login.
        for (key, value) in self.git_settings() {
            if key.eq_ignore_ascii_case("safe.directory") {
                env.add_git_setting(&key, &value);
            }
        }
        env
    }

    /// The settings that `GIT_CONFIG_COUNT` gives to git, as containers and CI jobs do.
    fn git_settings(&self) -> impl Iterator<Item = (String, String)> {
        let text = |name: String| Some(self.0.get(OsStr::new(&name))?.to_str()?.to_owned());
        let count = text("GIT_CONFIG_COUNT".into()).and_then(|count| count.parse().ok());
        (0..count.unwrap_or(0usize)).map_while(move |nth| {
            text(format!("GIT_CONFIG_KEY_{nth}")).zip(text(format!("GIT_CONFIG_VALUE_{nth}")))
        })
    }

    /// Gives a setting to each git that runs in this environment, as `git -c` does for its children.
    ///
    /// `GIT_CONFIG_KEY_0` would not do: an agent may hide it from its commands, as it does with all that
    /// is named like a key, and git fails when only `GIT_CONFIG_COUNT` is left.
    pub fn add_git_setting(&mut self, key: &str, value: &str) {
        const VARIABLE: &str = "GIT_CONFIG_PARAMETERS";
        let mut settings = self.get(VARIABLE).unwrap_or_default().to_owned();
        if !settings.is_empty() {
            settings.push(" ");
        }
        settings.push(format!("{}={}", shell::quoted(key), shell::quoted(value)));
        self.set(VARIABLE, settings);
    }

    /// Takes the paths that `is_unwanted` out of each variable, which may be a list like `PATH`. A
    /// variable with nothing left is removed.
    pub fn remove_paths(&mut self, is_unwanted: impl Fn(&Path) -> bool) {
        self.0.retain(|_, value| {
            let all: Vec<PathBuf> = std::env::split_paths(value).collect();
            let kept: Vec<&PathBuf> =
                all.iter().filter(|path| !(path.is_absolute() && is_unwanted(path))).collect();
            if kept.len() < all.len() {
                *value = std::env::join_paths(kept).unwrap_or_default();
            }
            !value.is_empty()
        });
    }

    /// The values that must not be written anywhere, going by their names or their form.
    pub fn secrets(&self) -> Vec<String> {
        self.iter()
            .filter_map(|(name, value)| secret_in(name.to_str()?, value.to_str()?))
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .map(String::from)
            .collect()
    }

    /// Finds a program as a shell in `dir` would, except that it never looks in a relative entry
    /// of PATH: that would be a worktree, where an agent could leave its own `git`.
    pub fn which(&self, program: impl AsRef<Path>, dir: &Path) -> Option<PathBuf> {
        let program = program.as_ref();
        if program.components().count() > 1 {
            let path = dir.join(program);
            return is_executable(&path).then_some(path);
        }
        let search_path = self.get("PATH").unwrap_or(OsStr::new("/usr/bin:/bin"));
        std::env::split_paths(search_path)
            .filter(|dir| dir.is_absolute())
            .map(|dir| dir.join(program))
            .find(|path| is_executable(path))
    }
}

/// The part of a variable's value that is secret, if any is.
fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let is_secret_word = |part: &str| {
        let part = part.trim_end_matches(|c: char| c.is_ascii_digit());
        SECRET_WORDS.iter().any(|word| part.ends_with(word) || part.ends_with(&format!("{word}S")))
    };
    // A key in base64 may start with a slash too.
    let is_path = value.starts_with('/') && (!name.contains("SECRET") || Path::new(value).exists());
    let is_a_place = is_path || name.ends_with("_FILE") || name.ends_with("_URL");
    if name.split('_').any(is_secret_word) && !is_a_place {
        return Some(value);
    }
    // A proxy's URL may hold a password.
    url_login::password(value)
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

fn matches_any(name: &OsStr, patterns: &[&str]) -> bool {
    let name = name.as_encoded_bytes();
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
