//! Finding links by which verify would test the root checkout's code, and not the worktree's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::Code;

use crate::status::Status;
use crate::tree::Tree;

const PACKAGES: &str = "node_modules";

impl Tree<'_> {
    /// A workspace installs its own packages as links. A worktree that borrows the root checkout's
    /// packages, by a link or by lying inside it, therefore gets the root's copy of its own code.
    pub(super) fn ensure_no_link_to_root_code(&self, status: &Status) -> Result<()> {
        let top = &self.place.path;
        let mut paths = Vec::new();
        let entries = status.entries.iter().map(|entry| &entry.path);
        for path in entries.chain(&status.ignored_folders).map(|path| top.join(path)) {
            if path.ends_with(PACKAGES) {
                paths.extend(packages_in(&path));
            }
            paths.push(path);
        }
        paths.extend(packages_in(&top.join(PACKAGES)));
        for above in top.ancestors().skip(1).take_while(|it| it.starts_with(self.repo.root())) {
            let mut inherited = packages_in(&above.join(PACKAGES));
            inherited
                .retain(|it| it.strip_prefix(above).is_ok_and(|name| !top.join(name).exists()));
            paths.extend(inherited);
        }
        for path in paths {
            if let Some(code) = self.root_code_behind(&path) {
                let link = path.strip_prefix(top).unwrap_or(&path).display();
                let message = format!(
                    "land.verify was not run: {link} leads to the root checkout's {}, so it would not \
                     test this worktree's. Install the packages in the worktree",
                    code.display()
                );
                bail!(Code::VerifyFailed.error(message).hint("worktree.setup can do that"));
            }
        }
        Ok(())
    }

    /// The folder of the root checkout to which a link leads, if the worktree has one of its own.
    fn root_code_behind(&self, link: &Path) -> Option<PathBuf> {
        let top = &self.place.path;
        if !link.is_symlink() {
            return None;
        }
        let real =
            link.canonicalize().ok().filter(|real| real.is_dir() && !real.starts_with(top))?;
        let inside = real.strip_prefix(self.repo.root()).ok()?;
        let is_installed = inside.iter().any(|name| name == PACKAGES);
        let has_own = top.join(inside).canonicalize().is_ok_and(|own| own.starts_with(top));
        if has_own && !is_installed { Some(inside.into()) } else { None }
    }
}

/// Each package in a folder of packages, those of a scope such as `@acme` included.
fn packages_in(folder: &Path) -> Vec<PathBuf> {
    let mut packages = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"@") && !entry.path().is_symlink() {
            packages.extend(packages_in(&entry.path()));
        } else {
            packages.push(entry.path());
        }
    }
    packages
}
