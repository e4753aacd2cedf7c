//! The caches, the settings and the registries of package managers.
//!
//! A sandbox never gets the user's own caches, since what is in those later runs outside.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_model::Address;
use grid_sys::relay::FileText;
use grid_sys::url_login::remove_logins;
use grid_sys::{Env, store};

use crate::view::View;

pub(crate) const PUBLIC_REGISTRIES: &str = "crates.io index.crates.io static.crates.io \
    registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org jsr.io npm.jsr.io \
    pypi.org files.pythonhosted.org conda.anaconda.org proxy.golang.org sum.golang.org \
    rubygems.org index.rubygems.org repo.maven.apache.org repo1.maven.org plugins.gradle.org \
    plugins-artifacts.gradle.org api.nuget.org repo.packagist.org repo.hex.pm pub.dev \
    hackage.haskell.org";

/// The folders in a home that last from one sandbox to the next.
const CACHE_FOLDERS: &str = ".cache/lasting .npm .yarn .bun/install/cache .local/share/pnpm/store \
    .cargo/registry .cargo/git go/pkg .m2/repository .gradle .nuget/packages .pub-cache .hex";

/// cargo keeps two builds from unpacking one crate by locking these files.
const CACHE_LOCKS: [&str; 2] = [".cargo/.package-cache", ".cargo/.package-cache-mutate"];

/// The variables that would lead a package manager away from the folders above.
const CACHE_VARIABLES: &str =
    "CARGO_HOME GOPATH GOMODCACHE GOCACHE GRADLE_USER_HOME PUB_CACHE PNPM_HOME BUN_INSTALL XDG_*";

/// The settings in a home that the sandbox gets, without their logins.
const USER_SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml .cargo/config.toml .cargo/config \
    .pip/pip.conf .config/pip/pip.conf .config/uv/uv.toml .config/go/env .gemrc .condarc \
    .m2/settings.xml";

/// Other settings that name registries: the system's, and the root checkout's. A worktree's could be
/// the agent's.
const OTHER_SETTINGS: &str = "/etc/pip.conf /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc \
    /etc/uv/uv.toml .npmrc .yarnrc.yml .cargo/config.toml uv.toml pyproject.toml requirements.txt";

/// A line of those settings is left out if its name has one of these. The sandbox has its own proxy
/// and its own caches.
const LEFT_OUT: [&str; 10] = [
    "token",
    "password",
    "auth",
    "secret",
    "apikey",
    "credential",
    "proxy",
    "cache",
    "store-dir",
    "target-dir",
];

/// A URL counts if it follows a name that ends in one of these, and so not a link to a home page.
const ADDRESS_NAMES: [&str; 6] =
    ["url", "endpoint", "registry", "registryserver", "index", "goproxy"];

pub(crate) fn add_caches(view: &mut View, env: &mut Env, caches: &Path, home: &Path) -> Result<()> {
    env.remove(CACHE_VARIABLES.split_whitespace());
    env.set("XDG_CACHE_HOME", home.join(".cache/lasting"));
    for name in CACHE_FOLDERS.split_whitespace().chain(CACHE_LOCKS) {
        // No cache lies in another, so no sandbox can put a link where the next one's is mounted from.
        let real = caches.join(name.trim_start_matches('.').replace('/', "-"));
        if CACHE_LOCKS.contains(&name) {
            fs::File::options().append(true).create(true).open(&real)?;
        } else {
            store::make_dir(&real)?;
        }
        view.write_at(&real, &home.join(name));
    }
    Ok(())
}

/// Each of the user's settings files, by its path inside.
pub(crate) fn user_settings(env: &Env, home: &Path) -> Vec<FileText> {
    let moved_to = |name: &str, folder: &str, variable: &str| {
        Some(Path::new(env.get(variable)?).join(name.strip_prefix(folder)?))
    };
    let mut files = Vec::new();
    for name in USER_SETTINGS.split_whitespace() {
        let real: PathBuf = moved_to(name, ".cargo/", "CARGO_HOME")
            .or(moved_to(name, ".config/", "XDG_CONFIG_HOME"))
            .unwrap_or(home.join(name));
        if let Ok(text) = store::read_text(&real) {
            files.push((home.join(name), without_logins(&text)));
        }
    }
    files
}

pub(crate) fn other_settings(root: &Path) -> Vec<String> {
    OTHER_SETTINGS
        .split_whitespace()
        .filter_map(|name| store::read_text(&root.join(name)).ok())
        .collect()
}

fn without_logins(settings: &str) -> String {
    let is_kept = |line: &&str| {
        let name = line.split(['=', '>']).next().unwrap_or("").split(": ").next().unwrap_or("");
        let name = name.trim().to_lowercase();
        name.starts_with('[')
            || name == "goproxy"
            || !LEFT_OUT.iter().any(|word| name.contains(word))
    };
    remove_logins(&settings.split_inclusive('\n').filter(is_kept).collect::<String>())
}

/// The addresses that settings of any format give to a registry or to a model.
pub(crate) fn addresses_in(settings: &str) -> Vec<Address> {
    let mut addresses = Vec::new();
    let mut follows_name = false;
    let lines = settings.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    for word in lines
        .flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"'=,<>[]{}|\\".contains(c)))
    {
        if let Some((address, _)) = Address::of_url(word.trim_start_matches("sparse+")) {
            if follows_name {
                addresses.push(address);
            }
        } else if word.contains(char::is_alphanumeric) {
            let name = word.trim_end_matches(':').to_lowercase();
            follows_name = ADDRESS_NAMES.iter().any(|ending| name.ends_with(ending));
        }
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_is_found_in_each_format_and_a_home_page_is_not() {
        let settings = "@my:registry=https://a/x\nnpmRegistryServer: \"https://b\"\n\
            [global]\nextra-index-url =\n  https://u:p@c:8443/simple\n  http://d\n\
            registry = \"sparse+https://e/\"\nGOPROXY=https://f,direct\n<url>https://g</url>\n\
            {\"baseUrl\":\"http://127.0.0.1:9/v1\"}\n\
            Homepage = \"https://no\"\n# registry=https://no\nhttps-proxy=http://no:3128";
        let found: Vec<_> = addresses_in(settings).iter().map(Address::to_string).collect();
        assert_eq!(found.join(" "), "a b c:8443 d e f g 127.0.0.1:9");
    }

    #[test]
    fn settings_lose_their_logins() {
        let settings = "//a/:_authToken=x\nregistry=https://u:x@auth.a/\n  npmAuthToken: x\n\
            [registry]\ntoken = \"x\"\n<password>x</password>\n";
        assert_eq!(without_logins(settings), "registry=https://auth.a/\n[registry]\n");
    }
}
